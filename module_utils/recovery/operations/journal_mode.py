"""Gives a new session store the journal mode that Hermes is meant to have."""

from __future__ import annotations

from contextlib import closing, suppress

from ...errors import Unreadable
from ...health import expectations
from ...sqlitefile.pages import PageFile
from ...writer.connection import connect


def settle(new: str, path: str, state: str, folder: str) -> None:
    """`new` has the mode of `state`, the copy of the store at `path`. If that had lost its header, it has an older
    copy's mode, or WAL."""
    was_wal = False
    with suppress(Unreadable, FileNotFoundError), PageFile(state) as pages:
        was_wal = pages.header.wal_mode
    if expectations.rules_out_wal(path, folder, was_wal=was_wal):
        with closing(connect(new)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
