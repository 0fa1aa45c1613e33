"""Landmarks for a database that has no messages: some rows of each table, and the counters that only ever rise."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

from ...sqlitefile import btree
from ...sqlitefile.database import Database
from ...sqlitefile.rows import Row
from ...writer.blueprint import data_tables
from ...writer.row_identity import counts_up
from .formats import Sample, SampledRow

_TABLES, _SPREAD = 24, 4


def take(database: Database) -> Sample:
    """Reads a few pages for each table, however large that is."""
    # The tables in which a search index keeps its own data are rewritten all the time.
    indexes = tuple(f"{name}_" for name, entry in database.schema.entries.items() if entry.module)
    tables = [each for each in data_tables(database.schema) if not each.name.startswith(indexes)][:_TABLES]
    rows: set[SampledRow] = set()
    for table in tables:
        ends = [row for last in (False, True) for row in database.edge_rows(table.name, last=last) or ()]
        if table.without_rowid:
            rows.update(_sampled(table.name, row) for row in ends[:1] + ends[-1:])
        elif ends:
            first, last = ends[0].rowid or 0, ends[-1].rowid or 0
            ids = {first + (last - first) * step // _SPREAD for step in range(_SPREAD + 1)}
            rows.update(_sampled(table.name, row) for each in ids if (row := database.row_near(table.name, each)))
    counters = {each.name: 0 for each in tables if counts_up(database.schema, each.name)} | (database.counters() or {})
    return Sample(rows=sorted(rows), counters=counters, commits=btree.u32(database.pages.page(1), 24))


def lacking(database: Database, wanted: Iterable[SampledRow]) -> list[SampledRow]:
    """Returns those of the rows that the database does not have as they were."""

    def is_there(name: str, rowid: int, checksum: int) -> bool:
        table = database.schema.tables.get(name)
        if table and table.without_rowid:
            near = [row for last in (False, True) for row in database.edge_rows(name, last=last) or ()]
        else:
            near = [row] if table and (row := database.row(name, rowid)) else []
        return any(_sampled(name, row)[2] == checksum for row in near)

    return [(name, rowid, checksum) for name, rowid, checksum in wanted if not is_there(name, rowid, checksum)]


def fallen(now: Sample, before: Sample) -> list[str]:
    """Returns the tables that give out ids again which they had given out. A migration may rename or drop one."""
    return sorted(name for name, count in before["counters"].items() if now["counters"].get(name, count) < count)


def _sampled(name: str, row: Row) -> SampledRow:
    """A migration adds columns at the end, so only the first count. Sixteen bits reveal no text."""
    return name, row.rowid or 0, zlib.crc32(ascii(row.values[:3]).encode()) & 0xFFFF
