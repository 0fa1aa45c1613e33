"""Fills search indexes. Each is built in a file of its own, so that two can be built at once."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from functools import partial

from .. import progress
from ..errors import StatedbError
from ..hermes.search import Family
from ..hermes.tables import MESSAGES
from ..host import disk, files
from ..process import threads
from ..sqlitefile.schema import create, quote
from .connection import attached, connect, sqlite_name, uri

_TRIGGER_HEAD = re.compile(rf"CREATE TRIGGER\s.*?\bINSERT\s+ON\s+\W?{MESSAGES}\b[\"'`\]]?", re.IGNORECASE | re.DOTALL)
# Messages per statement. SQLite first copies the rows that it feeds to a trigger into a temporary file.
_SLICE = 20000
# FTS5's automerge. Merging is a third of the work, but at 16 segments Hermes' next write would have to merge them all.
_MERGED_AT_ONCE = 8
# SQLite needs about nine times a message's size in memory to index it.
LARGE_MESSAGE = 8 << 20


class IndexBuild:
    """One index, which is being built from the messages of `store`."""

    def __init__(self, store: str, family: Family, folder: str, encoding: str, *, at_once: bool = True) -> None:
        """With `at_once`, the build starts in a thread now. Otherwise `wait` builds the index."""
        self.family, self.path = family, os.path.join(folder, f"{family.table.name}.db")
        self._done, self._total, self._is_wanted = 0, 0, True
        self._connection: sqlite3.Connection | None = None
        self._store, self._encoding = store, encoding
        self._built = threads.start(lambda: at_once and self._build_beside())

    def wait(self) -> None:
        while not futures.wait([self._built], 0.5).done:
            progress.report("building search", self._done, self._total)
        if not self._built.result():
            self._build(partial(progress.report, "building search"))

    def discard(self) -> None:
        self._is_wanted = False
        while not self._built.done():
            with suppress(sqlite3.ProgrammingError):
                if self._connection:
                    self._connection.interrupt()
            futures.wait([self._built], 0.01)
        files.remove(self.path)

    def _build_beside(self) -> bool:
        with closing(connect(self._store)) as connection:
            self._connection = connection
            if _has_large_message(connection):
                return False
        self._build(lambda *_: None)
        return True

    def _build(self, report: Callable[[int, int], None]) -> None:
        """Fills the index through its own insert trigger. It then holds exactly what its delete trigger will later
        remove, whatever this Hermes release indexes."""
        name, trigger = self.family.table.name, self.family.triggers[0]
        feeder, found = _TRIGGER_HEAD.subn("CREATE TRIGGER _feed INSTEAD OF INSERT ON _feed", trigger.sql or "", 1)
        if not found:
            raise StatedbError(
                f"The trigger {trigger.name} is of a kind that is not known. Please report it.", code="cannot_build"
            )
        with closing(connect(self.path, disposable=True)) as connection:
            self._connection, execute = connection, connection.execute
            for setting in (f"encoding = '{sqlite_name(self._encoding)}'", "journal_mode = OFF", "cache_size = -8192"):
                execute(f"PRAGMA {setting}")
            create(connection, self.family.table.sql or "")
            execute(f"INSERT INTO {name} ({name}, rank) VALUES ('automerge', {_MERGED_AT_ONCE})")
            execute("ATTACH ? AS store", (uri(self._store),))
            execute(f"CREATE TEMP VIEW _feed AS SELECT * FROM {MESSAGES}")
            create(connection, feeder)
            execute("BEGIN")
            last, (self._total,) = -(2**63), execute(f"SELECT count(*) FROM {MESSAGES}").fetchone()
            while self._is_wanted:
                ids = f"SELECT id FROM {MESSAGES} WHERE id > ? ORDER BY id LIMIT {_SLICE}"
                end, count = execute(f"SELECT max(id), count(*) FROM ({ids})", (last,)).fetchone()
                if not count:
                    break
                execute(f"INSERT INTO _feed SELECT * FROM {MESSAGES} WHERE id > ? AND id <= ?", (last, end))
                last, self._done = end, self._done + count
                report(self._done, self._total)
            execute("COMMIT")
            execute(f"DELETE FROM main.{name}_config WHERE k = 'automerge'")


def fill(connection: sqlite3.Connection, path: str, families: Sequence[Family], begun: IndexBuild | None) -> None:
    """Fills the indexes, whose tables must exist and be empty. Commits the open transaction and begins another."""
    (encoding,) = connection.execute("PRAGMA encoding").fetchone()
    connection.execute("COMMIT")
    at_once = not _has_large_message(connection)
    connection.execute("PRAGMA shrink_memory")
    with disk.scratch(os.path.dirname(path)) as scratch, ExitStack() as stack:

        def begin(family: Family) -> IndexBuild:
            part = IndexBuild(path, family, scratch, encoding, at_once=at_once)
            stack.callback(part.discard)
            return part

        parts = [begun if begun and begun.family == family else begin(family) for family in families]
        for at, part in reversed(list(enumerate(parts))):
            try:
                part.wait()
            except (sqlite3.Error, OSError):
                if part is not begun:
                    raise
                parts[at] = begin(part.family)  # the early build read from a file that has other faults
                parts[at].wait()
        connection.execute("BEGIN")
        for part in parts:
            _move_in(connection, part.path)
            part.discard()


def _has_large_message(connection: sqlite3.Connection) -> bool:
    """If true, the indexes are built one by one on the calling thread, which alone can reuse the memory it freed."""
    query = f"SELECT 1 FROM {MESSAGES} WHERE length(CAST(content AS BLOB)) > ? LIMIT 1"
    return bool(connection.execute(query, (LARGE_MESSAGE,)).fetchall())


def _move_in(connection: sqlite3.Connection, part: str) -> None:
    with attached(connection, part) as name:
        shadows = connection.execute(f"SELECT name FROM {name}.sqlite_master WHERE type = 'table' AND rootpage")
        for shadow in [quote(shadow) for (shadow,) in shadows]:
            connection.execute(f"DELETE FROM main.{shadow}")
            connection.execute(f"INSERT INTO main.{shadow} SELECT * FROM {name}.{shadow}")
