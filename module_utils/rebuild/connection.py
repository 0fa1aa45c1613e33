"""SQLite connections to files of our own. A live store is never opened here."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..sqlitefile.record import text


def connect(path: str, *, disposable: bool = False) -> sqlite3.Connection:
    """`disposable`: the file is worthless after a crash, so nothing is journalled or synced."""
    connection = sqlite3.connect(os.path.abspath(path), isolation_level=None)
    connection.text_factory = text
    try:
        connection.execute("PRAGMA cache_size = -32768")
        connection.execute("PRAGMA foreign_keys = OFF")
        if disposable:
            connection.execute("PRAGMA synchronous = OFF")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def attached(connection: sqlite3.Connection, path: str) -> Iterator[str]:
    """Yields the file's schema name. Detaching it commits the connection's transaction, and begins another."""
    connection.execute("ATTACH ? AS other", (path,))
    yield "other"
    for statement in ("COMMIT", "DETACH other", "BEGIN"):
        connection.execute(statement)


def commit(connection: sqlite3.Connection) -> None:
    """Into the file itself, which is about to be moved without its WAL. The checkpoint of `close` fails in silence."""
    connection.execute("COMMIT")
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("database is locked")


def sqlite_name(encoding: str) -> str:
    """For PRAGMA encoding, from Python's name for it."""
    return encoding.replace("16-", "16")


def supports_search(tokenizer: str) -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"CREATE VIRTUAL TABLE trial USING fts5(text, tokenize='{tokenizer}')")
        except sqlite3.OperationalError:
            return False
    return True
