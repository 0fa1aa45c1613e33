"""SQLite connections to files of our own. A live store is never opened here."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from ..sqlitefile.record import text
from ..sqlitefile.schema import create, quote

# Python raises UnicodeDecodeError instead of DatabaseError if SQLite's message quotes bytes that are not UTF-8.
REFUSALS = (sqlite3.DatabaseError, UnicodeDecodeError)


def connect(path: str, *, disposable: bool = False) -> sqlite3.Connection:
    """Pass `disposable` for a file that is worthless after a crash: its writes are not synced."""
    connection = sqlite3.connect(uri(path), isolation_level=None, uri=True)
    connection.text_factory = text
    try:
        connection.execute("PRAGMA cache_size = -16384")
        connection.execute("PRAGMA foreign_keys = OFF")
        if disposable:
            connection.execute("PRAGMA synchronous = OFF")
    except UnicodeDecodeError as error:
        connection.close()
        raise sqlite3.DatabaseError(words(error)) from None
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def uri(path: str) -> str:
    """Returns the path as a URI. SQL statements take only valid text, and not every path is valid text."""
    return Path(os.path.abspath(path)).as_uri()


def words(error: Exception) -> str:
    return error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)


@contextmanager
def attached(connection: sqlite3.Connection, path: str) -> Iterator[str]:
    """Yields the file's schema name. Detaching it commits the connection's transaction, and begins another."""
    connection.execute("ATTACH ? AS other", (uri(path),))
    yield "other"
    for statement in ("COMMIT", "DETACH other", "BEGIN"):
        connection.execute(statement)


def commit(connection: sqlite3.Connection) -> None:
    """Commits and checkpoints, since the file will be moved without its WAL. `close` would hide a failed checkpoint."""
    connection.execute("COMMIT")
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("database is locked")


def exists(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def drop_triggers(connection: sqlite3.Connection, names: Iterable[str]) -> None:
    for name in names:
        connection.execute(f"DROP TRIGGER IF EXISTS {quote(name)}")


def sqlite_name(encoding: str) -> str:
    """Converts Python's name of an encoding to the name that PRAGMA encoding takes."""
    return encoding.replace("16-", "16")


@lru_cache(256)
def can_create(virtual_table: str, beside: tuple[str, ...] = (), then: str = "") -> bool:
    """Whether this SQLite has the module, the tokenizer and the options that a definition names. It is tried in an
    empty database, `beside` other definitions, and `then` a statement must work too."""
    with closing(sqlite3.connect(":memory:")) as model:
        for sql in beside:
            with suppress(*REFUSALS):
                create(model, sql)
        try:
            create(model, virtual_table)
            model.execute(then)
        except REFUSALS:
            return False
    return True
