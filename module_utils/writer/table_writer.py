"""Reads and writes the rows of one table in a store that we are building, preserving every value exactly."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from ..sqlitefile.record import RawText
from ..sqlitefile.schema import Table, quote

Key = tuple[Any, ...]
Rows = list[tuple[int, list[Any]]]  # each row's rowid and values


class TableWriter:
    """Values are lists in the order of `Table.columns`."""

    def __init__(self, connection: sqlite3.Connection, table: Table) -> None:
        self.connection, self.table = connection, table
        self._name = quote(table.name)
        self._stored = [at for at, column in enumerate(table.columns) if not column.generated]
        self._columns = [quote(table.columns[at].name) for at in self._stored]
        taken = {name.lower() for name in table.position}
        free = [name for name in ("rowid", "_rowid_", "oid") if name not in taken and not table.without_rowid]
        self._rowid = quote(table.rowid_column) if table.rowid_column else free[0] if free else "NULL"
        self._names_rowid = not table.rowid_column and self._rowid != "NULL"
        self._key = [quote(name) for name in table.key] or [self._rowid]
        self._names = ", ".join([*self._columns, self._rowid] if self._names_rowid else self._columns)
        # OR ABORT overrides an ON CONFLICT clause in the schema, which would drop a row silently.
        self._insert = f"INSERT OR ABORT INTO {self._name} ({self._names}) VALUES "
        self._plain_insert = f"{self._insert}({', '.join('?' * (len(self._stored) + self._names_rowid))})"
        every_column = ", ".join(quote(column.name) for column in table.columns)
        self._select = f"SELECT {self._rowid}, {every_column} FROM {self._name}"

    def copy_from(self, attached: str, where: str = "1") -> int:
        """Copies the rows of the same table in an attached database, with their rowids. Returns their number."""
        select = f"SELECT {self._names} FROM {attached}.{self._name} NOT INDEXED WHERE {where}"
        return self.connection.execute(f"INSERT OR ABORT INTO main.{self._name} ({self._names}) {select}").rowcount

    def insert(self, rowid: int | None, values: list[Any]) -> int:
        """Raises IntegrityError on a conflict. If the rowid is taken and is not the key, the row gets a new one."""
        row = [values[at] for at in self._stored]
        if self._names_rowid:
            row.append(rowid)
        try:
            if RawText in map(type, row):
                marks, bound = _bind(row)
                cursor = self.connection.execute(f"{self._insert}({', '.join(marks)})", bound)
            else:
                cursor = self.connection.execute(self._plain_insert, row)
        except sqlite3.IntegrityError:
            if rowid is None or self.table.keyed_by_rowid or not self._names_rowid:
                raise
            return self.insert(None, values)
        return cursor.lastrowid or 0

    def update(self, key: Key, values: list[Any]) -> None:
        marks, bound = _bind([values[at] for at in self._stored])
        where, arguments = _match(self._key, key)
        changes = ", ".join(f"{column} = {mark}" for column, mark in zip(self._columns, marks))
        self.connection.execute(f"UPDATE OR ABORT {self._name} SET {changes} WHERE {where}", bound + arguments)

    def delete(self, key: Key) -> bool:
        where, arguments = _match(self._key, key)
        return self.connection.execute(f"DELETE FROM {self._name} WHERE {where}", arguments).rowcount > 0

    def get(self, key: Key) -> list[Any] | None:
        return next((values for _, values in self._rows(self._key, key)), None)

    def having(self, columns: Sequence[str] = (), values: Sequence[Any] = ()) -> Iterator[tuple[int, list[Any]]]:
        """Yields the rowid and values of each row that has these values in these columns."""
        return self._rows([quote(name) for name in columns], values)

    def where(self, condition: str) -> Iterator[tuple[int, list[Any]]]:
        """Yields the rowid and values of each row that meets an SQL condition."""
        return ((rowid, row) for rowid, *row in self.connection.execute(f"{self._select} WHERE {condition}"))

    def meets(self, key: Key, condition: str) -> bool:
        """Whether the row is there, and meets an SQL condition."""
        where, arguments = _match(self._key, key)
        query = f"SELECT 1 FROM {self._name} WHERE {where} AND {condition}"
        return bool(self.connection.execute(query, arguments).fetchall())

    def would_scan(self, columns: Sequence[str], values: Sequence[Any]) -> bool:
        """Whether `having` finds no index that it can use, and so reads the whole table."""
        where, arguments = _match([quote(name) for name in columns], values)
        plan = self.connection.execute(f"EXPLAIN QUERY PLAN {self._select} WHERE {where}", arguments).fetchall()
        return bool(plan[0][-1].startswith("SCAN"))

    def rowids(self) -> list[int]:
        return [rowid for (rowid,) in self.connection.execute(f"SELECT {self._rowid} FROM {self._name} ORDER BY 1")]

    def count(self) -> int:
        return int(self.connection.execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])

    def next_rowid(self) -> int:
        if self.table.without_rowid:
            return 1
        return int(self.connection.execute(f"SELECT ifnull(max({self._rowid}), 0) + 1 FROM {self._name}").fetchone()[0])

    def _rows(self, columns: Sequence[str], values: Sequence[Any]) -> Iterator[tuple[int, list[Any]]]:
        where, arguments = _match(columns, values)
        for rowid, *row in self.connection.execute(f"{self._select} WHERE {where}", arguments):
            yield rowid, row


def _bind(values: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """Returns placeholders and parameters. RawText needs a literal, which alone keeps its bytes in every encoding."""
    marks = [f"CAST(x'{value.hex()}' AS TEXT)" if isinstance(value, RawText) else "?" for value in values]
    return marks, [value for value in values if not isinstance(value, RawText)]


def _match(columns: Sequence[str], values: Sequence[Any]) -> tuple[str, list[Any]]:
    marks, bound = _bind(values)
    terms = [f"{column} IS {mark}" for column, mark in zip(columns, marks)]
    # Only this lets SQLite use an index that leaves out NULL, such as that of Hermes' titles.
    terms += [f"{column} IS NOT NULL" for column, value in zip(columns, values) if value is not None]
    return " AND ".join(terms) or "1", bound
