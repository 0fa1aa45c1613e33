"""Compares two databases that have no messages. Two boards have the same name and schema, so only rows tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...sqlitefile.database import Database
from ...sqlitefile.record import Named
from ...sqlitefile.schema import Schema, Table
from ...writer import row_identity
from ..read.source import Source
from ..read.table_reader import TableReader

_SAME, _DIFFERENT, _ABSENT = "same", "different", "absent"


class Kinship(NamedTuple):
    """Counts some rows of the older database by what the newer one has in their place."""

    same: int
    different: int
    absent: int
    has_gone_back: bool  # the newer one gives out ids that the older one had used

    @property
    def shares_rows(self) -> bool:
        return self.same > 0 and 2 * self.same >= self.different


def are_of_a_kind(one: Source, other: Source) -> bool:
    programs = {each.pages.header.application_id for each in (one, other)} - {0}
    return one.is_store == other.is_store and len(programs) < 2 and bool(_shared(one.schema, other.schema))


def is_kin(one: Source, other: Source) -> bool:
    return are_of_a_kind(one, other) and (compare(one, other).shares_rows or compare(other, one).shares_rows)


def compare(newest: Source, older: Source, *, is_own: bool = False) -> Kinship:
    """If the copy `is_own`, a row that has kept a rare value is enough."""
    found: Counter[str] = Counter()
    has_gone_back = False
    for name in _shared(newest.schema, older.schema):
        ours, theirs = newest.reader(name), older.reader(name)
        assert ours and theirs
        found.update(_by_id(ours, theirs, is_own) if ours.table.keyed_by_rowid else _by_key(ours, theirs))
        has_gone_back |= ours.sequence is not None and ours.sequence < older.counter(name)
    return Kinship(found[_SAME], found[_DIFFERENT], found[_ABSENT], has_gone_back)


def progress(database: Database) -> int:
    """Returns a number that rises as rows are added. It reads a few pages of each table."""
    counters, total = database.counters() or {}, 0
    for table in row_identity.telling_tables(database.schema):
        rows = [] if table.without_rowid else database.edge_rows(table.name, last=True) or []
        total += max([counters.get(table.name, 0), *(row.rowid for row in rows if not row.flaw)])
    return total


def _shared(one: Schema, other: Schema) -> list[str]:
    """Upgrades add columns, but two programs can also have tables of one name."""

    def is_shared(table: Table) -> bool:
        theirs = other.tables[table.name].position if table.name in other.tables else {}
        return 2 * len(theirs.keys() & table.position.keys()) > min(len(theirs), len(table.position))

    return [each.name for each in row_identity.telling_tables(one) if is_shared(each)]


def _by_id(ours: TableReader, theirs: TableReader, is_own: bool) -> Iterator[str]:
    sample = {row.rowid: _named(theirs, row.values) for row in theirs.sample()}
    uses = Counter(pair for row in sample.values() for pair in row.items())
    for rowid, older in sample.items():
        row = ours.find(rowid)
        if row and not row.flaw:
            newer = _named(ours, row.values)
            rare = (name for name, value in older.items() if isinstance(value, str) and uses[name, value] == 1)
            resembles = any(newer.get(name) == older[name] for name in rare) and not row_identity.are_unlike(
                newer, older
            )
            yield _SAME if row_identity.are_alike(newer, older) or (is_own and resembles) else _DIFFERENT
        elif indexed := ours.evidence.known(rowid):
            if row_identity.are_unlike(indexed, older):
                yield _DIFFERENT
            elif any(isinstance(value, str) and uses[name, value] == 1 for name, value in indexed.items()):
                yield _SAME
        elif ours.tree.intact and not row:
            yield _ABSENT


def _by_key(ours: TableReader, theirs: TableReader) -> Iterator[str]:
    """A key of integers alone is made of other tables' ids, which every database has."""

    def key_of(row: Named) -> tuple[object, ...]:
        return tuple(map(row.get, ours.table.key))

    sample = {row.rowid or at: key_of(_named(theirs, row.values)) for at, row in enumerate(theirs.sample())}
    wanted = {key for key in sample.values() if any(isinstance(part, (str, bytes)) for part in key)}
    there = {key for row in (ours.in_order() if wanted else ()) if (key := key_of(_named(ours, row.values))) in wanted}
    if not (ours.tree.intact or ours.table.without_rowid):
        there.update(key_of(ours.evidence.known(rowid)) for rowid in sample)
    for key in wanted:
        if key in there:
            yield _SAME
        elif ours.tree.intact or ours.evidence.complete:
            yield _ABSENT


def _named(reader: TableReader, values: list[object]) -> Named:
    return dict(zip(reader.table.position, values))
