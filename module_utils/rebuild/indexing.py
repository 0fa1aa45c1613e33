"""Fills search indexes. Each is built in a file of its own, so that two can be built at once."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from .. import progress
from ..errors import StatedbError
from ..hermes.search import Family
from ..hermes.tables import MESSAGES
from ..host import disk, parallel
from ..sqlitefile.schema import create, quote
from .connection import attached, connect

_TRIGGER_HEAD = re.compile(rf"CREATE TRIGGER\s.*?\bINSERT\s+ON\s+\W?{MESSAGES}\b[\"'`\]]?", re.IGNORECASE | re.DOTALL)
# SQLite first copies what it feeds to a trigger into a temporary file.
_SLICE = 20000


def fill(connection: sqlite3.Connection, path: str, families: Sequence[Family]) -> None:
    """Their tables are there, and empty. The connection's transaction is committed, and another begun."""
    (encoding,) = connection.execute("PRAGMA encoding").fetchone()
    connection.execute("COMMIT")
    with disk.scratch(os.path.dirname(path)) as scratch:
        parts = [os.path.join(scratch, f"{family.table.name}.db") for family in families]
        with ExitStack() as stack:
            for family, part in zip(families, parts):
                # The last takes longest.
                stack.enter_context(parallel.beside(partial(_build, path, family, part, encoding, part == parts[-1])))
        connection.execute("BEGIN")
        for part in parts:
            _move_in(connection, part)
            os.unlink(part)


def _build(store: str, family: Family, part: str, encoding: str, reports: bool) -> None:
    """By the index's own insert trigger, so that it holds just what its delete trigger will later take out,
    whatever this Hermes chose to index."""
    trigger = family.triggers[0]
    feeder, found = _TRIGGER_HEAD.subn("CREATE TRIGGER _feed INSTEAD OF INSERT ON _feed", trigger.sql or "", 1)
    if not found:
        raise StatedbError(f"The trigger {trigger.name} is of a kind that is not known. Please report it.")
    with closing(connect(part, disposable=True)) as connection:
        execute = connection.execute
        for setting in (f"encoding = '{encoding}'", "journal_mode = OFF", "cache_size = -8192"):
            execute(f"PRAGMA {setting}")
        create(connection, family.table.sql or "")
        execute("ATTACH ? AS store", (store,))
        execute(f"CREATE TEMP VIEW _feed AS SELECT * FROM {MESSAGES}")
        create(connection, feeder)
        execute("BEGIN")
        last, done, (total,) = -(2**63), 0, execute(f"SELECT count(*) FROM {MESSAGES}").fetchone()
        while ids := execute(f"SELECT id FROM {MESSAGES} WHERE id > ? ORDER BY id LIMIT {_SLICE}", (last,)).fetchall():
            if reports:
                progress.report("building search", done, total)
            execute(f"INSERT INTO _feed SELECT * FROM {MESSAGES} WHERE id > ? AND id <= ?", (last, ids[-1][0]))
            last, done = ids[-1][0], done + len(ids)
        execute("COMMIT")


def _move_in(connection: sqlite3.Connection, part: str) -> None:
    with attached(connection, part) as name:
        shadows = connection.execute(f"SELECT name FROM {name}.sqlite_master WHERE type = 'table' AND rootpage")
        for shadow in [quote(shadow) for (shadow,) in shadows]:
            connection.execute(f"DELETE FROM main.{shadow}")
            connection.execute(f"INSERT INTO main.{shadow} SELECT * FROM {name}.{shadow}")
