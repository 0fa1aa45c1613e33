"""A file beside an unpacked point, for salvage: what is in doubt, and what rows were before their suspect changes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...host import files
from ...sqlitefile.record import Named
from ...sqlitefile.schema import Schema, Table
from ...writer import edits
from ...writer.connection import connect
from ...writer.table_writer import Key
from .formats import Doubt

SUFFIX = ".earlier"

_TABLES = """
CREATE TABLE IF NOT EXISTS doubts (doubt TEXT);
CREATE TABLE IF NOT EXISTS versions (name TEXT, key TEXT, number INTEGER, line BLOB);
CREATE INDEX IF NOT EXISTS by_row ON versions (name, key);
BEGIN
"""


class EarlierRows:
    """Rows are known by their rowid, as in an increment. Most points have no such file, and nothing to tell."""

    def __init__(self, database: str) -> None:
        self._path = database + SUFFIX
        self._db = connect(self._path, disposable=True) if files.exists(self._path) else None

    def close(self) -> None:
        if self._db:
            self._db.commit()
            self._db.close()

    def add_doubts(self, found: Sequence[Doubt]) -> None:
        for each in found:
            self._write("INSERT INTO doubts VALUES (?)", json.dumps(each))

    def add(self, table: Table, key: Key, number: int, values: list[Any]) -> None:
        """Notes what a row was before this increment changed or deleted it."""
        line = edits.to_line(edits.Edit(table.name, key, dict(zip(table.position, values))))
        self._write("INSERT INTO versions VALUES (?, ?, ?, ?)", table.name, edits.key_text(key), number, line)

    @property
    def doubts(self) -> list[Doubt]:
        return [json.loads(text) for (text,) in self._read("SELECT doubt FROM doubts")]

    def of(self, schema: Schema, name: str, key: Key) -> list[Named]:
        """Returns the row's earlier versions, the newest first."""
        query = "SELECT line FROM versions WHERE name = ? AND key = ? ORDER BY rowid DESC"
        found = (edits.from_line(line, schema) for (line,) in self._read(query, name, edits.key_text(key)))
        return [each.values for each in found if each and each.values]

    def changed(self, name: str, doubt: Doubt) -> Iterator[Key]:
        query = "SELECT DISTINCT key FROM versions WHERE name = ? AND number > ? AND number <= ifnull(?, number)"
        return (edits.key_of(key) for (key,) in self._read(query, name, doubt["after"], doubt["until"]))

    def _read(self, query: str, *values: object) -> Iterator[tuple[Any, ...]]:
        return self._db.execute(query, values) if self._db else iter(())

    def _write(self, statement: str, *values: object) -> None:
        if not self._db:
            files.create(self._path).close()
            self._db = connect(self._path, disposable=True)
            self._db.executescript(_TABLES)
        self._db.execute(statement, values)
