"""Brings a lost host's archives back with its home."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ..backups.offsite import archived
from ..catalog.archived import shelf
from ..catalog.archived.formats import FOLDER
from ..hermes.store import Store
from ..host import files
from ..text import counted


def put_back(home: Store, keys: Iterable[str], work: str) -> list[str]:
    """Call this once the stores are in place. Returns the lines for the operator."""
    lines = []
    for key in keys:
        top, store = os.path.join(work, FOLDER, key), home.sibling(os.path.dirname(os.path.join(home.folder, key)))
        with home.account.acting():
            fetched = [shelf.read(os.path.join(top, name)) for name in files.names_in(top)]
        for each in fetched:
            archived.take_in(each, store)
        if fetched:
            count = len({name for each in fetched for name in each.record["conversations"]})
            lines.append(f"{key}: {counted(len(fetched), 'archives')}, with {counted(count, 'conversations')}.")
    return lines
