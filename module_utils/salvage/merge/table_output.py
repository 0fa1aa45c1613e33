"""One table of the new store while it is being filled: its rows, their account, and the quarantine for the rest."""

from __future__ import annotations

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...hermes import tables
from ...host import files
from ...sqlitefile.record import UNKNOWN, CutText, Named
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Table, quote
from ...writer.connection import connect
from ...writer.edits import bytes_as_json
from ...writer.table_writer import Key, TableWriter
from ..formats import Renumbering, TableEntry
from ..read.rowids import RowidSet

PLACEHOLDER = "placeholder"

QUARANTINE_FORMAT = 1

CONFLICT = "conflicts with a newer row or with a constraint"

_SEARCHES_WITHOUT_INDEX = 16
_TEXTS = ((tables.MESSAGES, "content"), (tables.MESSAGES, "tool_calls"))


@dataclass
class TableAccount:
    """Where one table's rows came from, and which are lost, partial or uncertain."""

    rows_by_source: Counter[str] = field(default_factory=Counter)
    lost: set[Key] = field(default_factory=set)
    partial: set[Key] = field(default_factory=set)
    placeholders: set[Key] = field(default_factory=set)
    uncertain: dict[Key, str] = field(default_factory=dict)  # each key's source
    outdated: set[Key] = field(default_factory=set)
    withheld: set[Key] = field(default_factory=set)
    renumbered: list[Renumbering] = field(default_factory=list)
    from_older: RowidSet = field(default_factory=RowidSet)
    quarantined: int = 0
    oddities: Counter[str] = field(default_factory=Counter)  # oddities of rows that were saved exactly
    unnamed: int | None = 0  # how many more rows, with unknown keys, may be lost; None if there is no bound
    dropped: str | None = None  # why the table was left empty on purpose
    _moved: dict[int, Renumbering] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(self.rows_by_source.values())

    @property
    def complete(self) -> bool:
        return self.unnamed == 0 and not (self.lost or self.partial or self.outdated or self.withheld)

    def move(self, old: int, new: int) -> None:
        """Record that a row already in the new store was renumbered."""
        for listed in (self.partial, self.outdated):
            if (old,) in listed:
                listed.remove((old,))
                listed.add((new,))
        if (old,) in self.uncertain:
            self.uncertain[(new,)] = self.uncertain.pop((old,))
        entry = self._moved.pop(old, None)
        if not entry:
            entry = {"source": None, "from": old, "to": new}
            self.renumbered.append(entry)
        entry["to"], self._moved[new] = new, entry

    def as_dict(self) -> TableEntry:
        return {
            "rows": self.rows,
            "rows_by_source": dict(+self.rows_by_source),
            "lost_keys": keys(self.lost),
            "partial_keys": keys(self.partial),
            "placeholder_keys": keys(self.placeholders),
            "uncertain_keys": keys(self.uncertain),
            "outdated_keys": keys(self.outdated),
            "withheld_keys": keys(self.withheld),
            "more_may_be_lost": self.unnamed != 0,
            "renumbered": self.renumbered,
            "quarantined": self.quarantined,
            "dropped": self.dropped,
        }


def keys(found: Iterable[Key]) -> list[Any]:
    """Returns the keys sorted and ready for JSON: a one-column key as its value, a longer one as a list."""
    plain = [[_plain(part) for part in key] for key in found]
    plain.sort(key=lambda key: [(isinstance(part, str), 0 if part is None else part) for part in key])
    return [key[0] if len(key) == 1 else key for key in plain]


def _plain(part: Any) -> Any:
    if isinstance(part, bytes):
        return f"x'{part.hex()}'"
    return str(part) if isinstance(part, float) and math.isinf(part) else part


class Quarantine:
    """Rows that cannot go into the store are kept in a database beside it, never dropped."""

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
                f"PRAGMA user_version = {QUARANTINE_FORMAT}; BEGIN; CREATE TABLE quarantine "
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


class TableOutput:
    def __init__(self, writer: TableWriter, quarantine: Quarantine) -> None:
        self.writer, self.table, self._quarantine = writer, writer.table, quarantine
        self.account = TableAccount()
        self._searches: Counter[tuple[str, ...]] = Counter()
        self._own_indexes: list[str] = []

    def having(self, columns: Sequence[str], values: Sequence[Any]) -> Iterator[tuple[int, list[Any]]]:
        """For a search that is made for each row. If no index serves it, it gets one until `drop_own_indexes`."""
        self._searches[tuple(columns)] += 1
        if self._searches[tuple(columns)] == _SEARCHES_WITHOUT_INDEX and self.writer.would_scan(columns, values):
            name = quote(f"statedb search {len(self._own_indexes)} of {self.table.name}")
            # With the text of messages in it, the index would be as large as the store.
            indexed = ", ".join(quote(each) for each in columns if (self.table.name, each) not in _TEXTS)
            self.writer.connection.execute(f"CREATE INDEX {name} ON {quote(self.table.name)} ({indexed})")
            self._own_indexes.append(name)
        return self.writer.having(columns, values)

    def drop_own_indexes(self) -> None:
        while self._own_indexes:
            self.writer.connection.execute(f"DROP INDEX {self._own_indexes.pop()}")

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
            held = [values[position[name]] for name in names]
            if index.unique and names and None not in held and any(self.having(names, held)):
                for name in names:
                    if name not in self.table.key and not self.table.columns[position[name]].not_null:
                        values[position[name]] = None
        return values
