"""Uses a table's indexes as evidence: they show which rows exist, and some of each row's values."""

from __future__ import annotations

import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ...sqlitefile.record import MalformedRecord, Named, decode, is_lost
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Index, Table
from ...sqlitefile.survey import Survey
from .rowids import Span, runs

_table_numbers = itertools.count()


class IndexMatch(NamedTuple):
    agreeing: int  # how many indexes hold this row with the same values
    listing: int  # how many indexes hold its rowid at all
    denying: int  # how many complete indexes lack its rowid
    vouched: frozenset[str]  # columns that some index confirms
    disputed: Named  # columns that an index contradicts and none confirms, with the index's value
    outvoted: bool  # several indexes agree on one of the disputed values


@dataclass
class _LoadedIndex:
    index: Index
    places: list[tuple[int, int]]  # (place in an entry, place in a row) of each plain column
    names: frozenset[str]
    complete: bool  # the index lists every row


class IndexEvidence:
    """Entries are kept in a scratch database, so that memory does not grow with the table."""

    def __init__(self, survey: Survey, table: Table, scratch: sqlite3.Connection) -> None:
        self._survey, self._table, self._scratch = survey, table, scratch
        self._encoding = survey.pages.header.encoding
        self._name = f"entries{next(_table_numbers)}"
        self._vouched: dict[tuple[int, ...], frozenset[str]] = {}
        scratch.execute(
            f"CREATE TABLE {self._name} (row, number, digest, entry, PRIMARY KEY (row, number)) WITHOUT ROWID"
        )

    @cached_property
    def _indexes(self) -> dict[int, _LoadedIndex]:
        """The indexes, loaded on first use. Those of a sound table are never needed."""
        indexes = self._table.indexes if not self._table.without_rowid else ()
        return {number: self._load(number, index) for number, index in enumerate(indexes)}

    @property
    def complete(self) -> int:
        """How many indexes list every row."""
        return sum(loaded.complete for loaded in self._indexes.values())

    @property
    def highest(self) -> int:
        query = f"SELECT ifnull(max(row), 0) FROM {self._name}"
        return int(self._scratch.execute(query).fetchone()[0]) if self._indexes else 0

    def compare(self, row: Row) -> IndexMatch:
        agreeing, denying, doubting = [], self.complete, []
        entries = self._entries(row.rowid)
        for number, digest, entry in entries:
            loaded = self._indexes[number]
            denying -= loaded.complete
            if digest == _digest([row.values[at] for _, at in loaded.places]):
                agreeing.append(number)
            else:
                doubting.append((loaded, decode(entry, self._encoding)))
        vouched = self._names(tuple(agreeing))
        if not doubting:
            return IndexMatch(len(agreeing), len(entries), denying, vouched, {}, False)
        conflicts: Counter[tuple[str, Any]] = Counter()
        for loaded, values in doubting:
            for place, at in loaded.places:
                name, value = self._table.columns[at].name, row.values[at]
                if value == values[place]:
                    vouched |= {name}
                elif not is_lost(value):
                    conflicts[name, values[place]] += 1
        disputed = {name: value for (name, value), _ in reversed(conflicts.most_common()) if name not in vouched}
        outvoted = any(conflicts[each] > 1 for each in disputed.items())
        return IndexMatch(len(agreeing), len(entries), denying, vouched, disputed, outvoted)

    def known(self, rowid: int) -> Named:
        """Returns the row's values as the indexes hold them. Where they differ, the majority wins."""
        votes: dict[str, Counter[Any]] = {}
        for number, _, entry in self._entries(rowid):
            values = decode(entry, self._encoding)
            for place, at in self._indexes[number].places:
                votes.setdefault(self._table.columns[at].name, Counter())[values[place]] += 1
        return {name: count.most_common(1)[0][0] for name, count in votes.items()}

    def rowids(self) -> Iterator[tuple[int, int, int]]:
        """Yields each indexed rowid, how many indexes list it, and how many complete indexes do not."""
        complete = ", ".join(str(number) for number, loaded in self._indexes.items() if loaded.complete)
        query = f"SELECT row, count(*), {self.complete} - sum(number IN ({complete})) FROM {self._name} GROUP BY row"
        return iter(self._scratch.execute(query))

    def listings(self) -> list[list[Span]]:
        """Returns the rowids in each complete index."""
        query = f"SELECT row FROM {self._name} WHERE number = ? ORDER BY row"
        numbers = (number for number, loaded in self._indexes.items() if loaded.complete)
        return [runs(rowid for (rowid,) in self._scratch.execute(query, (number,))) for number in numbers]

    def drop_mismatched(self, sample: Sequence[Row], guessed: set[str]) -> None:
        """Ignore any index that matches none of the sampled rows: its root page belongs to another index."""
        for number, loaded in list(self._indexes.items()):
            matches = [
                digest == _digest([row.values[at] for _, at in loaded.places])
                for row in sample
                for each, digest, _ in self._entries(row.rowid)
                if each == number
            ]
            agree, differ = matches.count(True), matches.count(False)
            silent = bool(sample) and not differ and loaded.complete
            unproven = loaded.index.name in guessed and bool(sample)
            if not agree and (differ >= 3 or silent or unproven):
                del self._indexes[number]
                self._scratch.execute(f"DELETE FROM {self._name} WHERE number = ?", (number,))
            elif loaded.index.name in guessed and not agree:
                loaded.complete = False

    def _entries(self, rowid: int) -> list[tuple[int, int, bytes]]:
        query = f"SELECT number, digest, entry FROM {self._name} WHERE row = ?"
        return self._scratch.execute(query, (rowid,)).fetchall() if self._indexes else []

    def _names(self, numbers: tuple[int, ...]) -> frozenset[str]:
        if numbers not in self._vouched:
            self._vouched[numbers] = frozenset().union(*(self._indexes[number].names for number in numbers))
        return self._vouched[numbers]

    def _load(self, number: int, index: Index) -> _LoadedIndex:
        tree, position = self._survey.trees[index.name], self._table.position
        places = [(place, position[name]) for place, name in enumerate(index.columns) if name in position]
        names = frozenset(name for name in index.columns if name in position and name)
        loaded = _LoadedIndex(index, places, names, tree.intact and not index.partial)
        for leaf in tree.leaves:
            node = self._survey.pages.node(leaf.page)
            if not node or not leaf.sound:
                continue  # on a damaged page, even an entry that parses may be altered
            entries = []
            for cell in node.cells:
                payload = self._survey.payload(node, cell)
                try:
                    values = decode(payload, self._encoding)
                except MalformedRecord:
                    continue
                if tree.fits(tuple(map(type, values))):
                    entries.append((values[-1], number, _digest([values[place] for place, _ in places]), payload))
            added = self._scratch.executemany(f"INSERT OR IGNORE INTO {self._name} VALUES (?, ?, ?, ?)", entries)
            loaded.complete &= added.rowcount == len(node.cells)
        return loaded


def _digest(values: list[Any]) -> int:
    # Python gives a text and a blob of the same bytes the same hash.
    return hash((*values, bytes in map(type, values)))
