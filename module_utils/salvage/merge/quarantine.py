"""Rows that cannot go into the store are kept in a database beside it, never dropped."""

from __future__ import annotations

import json
import sqlite3
from typing import Any

from ...host import files
from ...sqlitefile.record import UNKNOWN
from ...writer.connection import connect
from ...writer.edits import bytes_as_json

FORMAT = 1


class Quarantine:
    def __init__(self, path: str) -> None:
        self.path = path
        self.count = 0
        self._connection: sqlite3.Connection | None = None

    def keep(
        self, source: str, table: str | None, rowid: int | None, reason: str, values: Any, record: bytes = b""
    ) -> None:
        """`values` is a dict by column, or a list where the table is not known."""
        if not self._connection:
            files.create(self.path).close()
            self._connection = connect(self.path, disposable=True)
            self._connection.executescript(
                f"PRAGMA user_version = {FORMAT}; BEGIN; CREATE TABLE quarantine "
                "(source TEXT, table_name TEXT, source_rowid INTEGER, reason TEXT, row_json TEXT, record BLOB);"
            )
        label = source.encode(errors="replace").decode()
        row = (label, table, rowid, reason, json.dumps(values, default=_as_json), record or None)
        self._connection.execute("INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?)", row)
        self.count += 1

    def close(self) -> None:
        if self._connection:
            connection, self._connection = self._connection, None
            connection.commit()
            connection.close()


def _as_json(value: Any) -> Any:
    return {"lost": True} if value is UNKNOWN else bytes_as_json(value)
