"""Makes a finished store as small as possible."""

from __future__ import annotations

import os
from contextlib import closing

from .. import progress
from ..host import files
from .blueprint import Blueprint
from .connection import connect, uri


def compact(path: str, blueprint: Blueprint) -> None:
    """Merge the segments of each search index, and leave out the free pages. A plain VACUUM would copy to /tmp."""
    progress.report("compacting")
    with closing(connect(path, disposable=True)) as connection:
        (mode,) = connection.execute("PRAGMA journal_mode").fetchone()
        connection.execute("PRAGMA journal_mode = OFF")
        for name in (family.table.name for family in blueprint.families):
            connection.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
        files.create(path + ".compact").close()
        connection.execute("VACUUM INTO ?", (uri(path + ".compact"),))
    with closing(connect(path + ".compact", disposable=True)) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")
    os.rename(path + ".compact", path)
