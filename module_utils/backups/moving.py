"""Readies the place for a store's backups."""

from __future__ import annotations

import os

from ..errors import StatedbError
from ..hermes.store import Store
from ..host import files


def make_ready(store: Store) -> None:
    """Call this before a backup is written, and before the present ones are read for that."""
    with store.account.acting():
        require_no_file(store.snapshots)
        files.make_folder(store.snapshots)


def require_no_file(folder: str) -> None:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise StatedbError(f"{folder} is a file. Name a folder for the snapshots.", code="bad_path")
