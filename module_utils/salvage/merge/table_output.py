"""One table of the new store while it is being filled, together with its TableAccount."""

from __future__ import annotations

import sqlite3
from typing import Any

from ...hermes import tables
from ...sqlitefile.record import UNKNOWN, CutText, Named
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Table
from ...writer.table_writer import Key, TableWriter
from .quarantine import Quarantine
from .table_account import PLACEHOLDER, TableAccount

CONFLICT = "conflicts with a newer row or with a constraint"


class TableOutput:
    def __init__(self, writer: TableWriter, quarantine: Quarantine) -> None:
        self.writer, self.table, self._quarantine = writer, writer.table, quarantine
        self.account = TableAccount()

    def named(self, values: list[Any]) -> Named:
        return dict(zip(self.table.position, values))

    def adapt(self, row: Row, origin: Table) -> None:
        if row.values:
            row.values = self.table.laid_out(row.values, origin)

    def completed(self, known: Named, when: float) -> Named:
        """Returns a value for every column, with a stand-in where the real one is lost."""
        known = {name: value for name, value in known.items() if value is not UNKNOWN}
        known.update({name: str(value) for name, value in known.items() if isinstance(value, CutText)})
        given = {**tables.stand_ins(self.table.name, known, when), **known}
        return {column.name: given.get(column.name, column.stand_in) for column in self.table.columns}

    def add(self, source: str, row: Row, *, older: bool = False) -> bool:
        """Insert and count a row. On a conflict, clear its optional unique values, or else withhold the row."""
        key = self.table.key_of(row.rowid, row.values)
        try:
            rowid = self.writer.insert(row.rowid, row.values)
        except sqlite3.IntegrityError:
            self.set_aside(source, row, CONFLICT)
            try:
                rowid = self.writer.insert(row.rowid, self._without_conflicts(row.values))
            except sqlite3.IntegrityError:
                self.account.withheld.add(key)
                return False
            self.account.partial.add(key)
        self.account.rows_by_source[source] += 1
        if row.oddity:
            self.account.oddities[row.oddity] += 1
        if older:
            self.account.from_older.add(rowid)
        if row.uncertain:
            self.account.uncertain[key] = source
        return True

    def add_rebuilt(self, source: str, rowid: int, known: Named, when: float, *, uncertain: bool = False) -> None:
        """Insert a row from whatever is known of it."""
        row = Row(rowid, list(self.completed(known, when).values()), b"", uncertain=uncertain)
        if self.add(source, row):
            self.account.partial.add(self.table.key_of(rowid, row.values))

    def add_placeholder(self, rowid: int, known: Named, when: float) -> None:
        self.add_rebuilt(PLACEHOLDER, rowid, {**known, **tables.label(self.table.name, known)}, when)
        key: Key = tuple(known.get(name) for name in self.table.key) or (rowid,)
        self.account.placeholders.add(key)
        self.account.lost.discard(key)

    def remove_uncertain(self, key: Key) -> None:
        self.writer.delete(key)
        self.account.rows_by_source[self.account.uncertain.pop(key)] -= 1
        for listed in (self.account.partial, self.account.placeholders, self.account.outdated):
            listed.discard(key)

    def set_aside(self, source: str, row: Row, reason: str) -> None:
        self._quarantine.keep(source, self.table.name, row.rowid, reason, self.named(row.values), row.payload)
        self.account.quarantined += 1

    def _without_conflicts(self, values: list[Any]) -> list[Any]:
        """Returns the row with NULL for each optional unique value, such as a title, that another row now holds."""
        values, position = list(values), self.table.position
        for index in self.table.indexes:
            names = [name for name in index.columns if name and name in position]
            if index.unique and names and any(self.writer.having(names, [values[position[name]] for name in names])):
                for name in names:
                    if name not in self.table.key and not self.table.columns[position[name]].not_null:
                        values[position[name]] = None
        return values
