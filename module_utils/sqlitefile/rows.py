"""Decodes the rows on a page, and flags each row whose own bytes show damage."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .btree import Cell, Node
from .record import UNKNOWN, MalformedRecord, Named, RawText, decode, decode_torn, has_zero_run
from .schema import Table
from .sectors import SECTOR
from .survey import Survey

TORN = "part of the row is gone"
IMPOSSIBLE = "holds a value that its column cannot hold"
ZEROS = "holds a run of zeros"
INVALID_TEXT = "holds invalid text"
BESIDE_DAMAGE = "borders on damage"


@dataclass
class Row:
    rowid: int
    values: list[Any]  # in the order of Table.columns; empty if the record does not fit this table
    payload: bytes
    flaw: str | None = None
    vouched: frozenset[str] = frozenset()  # columns that an index confirms
    disputed: Named = field(default_factory=dict)  # differing values from an index or from search, by column
    uncertain: bool = False  # the row may have been deleted
    oddity: str | None = None  # zeros or invalid text; stays set even if an index shows that they were really stored


def rows_on(survey: Survey, node: Node, table: Table) -> Iterator[Row]:
    rows = [_read(survey, node, cell, table) for cell in node.cells]
    bad = {*node.bad_offsets, *(cell.offset for cell, row in zip(node.cells, rows) if not row.values)}
    for cell, row in zip(node.cells, rows):
        # Damage that reached the next cell most likely began inside this one, where no structure shows it.
        if bad and not row.flaw and not cell.overflow and cell.end in bad:
            crosses_sector = cell.offset // SECTOR != (cell.end - 1) // SECTOR
            row.flaw = BESIDE_DAMAGE if crosses_sector or len(bad) > 1 else None
        yield row


def _read(survey: Survey, node: Node, cell: Cell, table: Table) -> Row:
    payload = survey.payload(node, cell)
    encoding = survey.pages.header.encoding
    flaw = None if len(payload) == cell.size else TORN
    try:
        values = decode_torn(payload, cell.size, encoding) if flaw else decode(payload, encoding)
    except MalformedRecord:
        return Row(cell.rowid, [], payload, TORN)
    types = tuple(map(type, values))
    misfits = table.misfits(types)
    if misfits is None or len(misfits[0]) > 1:
        return Row(cell.rowid, [], payload, IMPOSSIBLE)
    for at in misfits[0]:
        values[at], flaw = UNKNOWN, IMPOSSIBLE
    if float in types and any(map(operator.ne, values, values)):
        # SQLite never stores NaN.
        values, flaw = [UNKNOWN if value != value else value for value in values], IMPOSSIBLE
    if not flaw:
        if has_zero_run(payload):
            flaw = ZEROS
        elif RawText in types:
            flaw = INVALID_TEXT
    if len(values) < len(table.columns):
        values.extend(column.default for column in table.columns[len(values) :])
    if table.rowid_column:
        values[table.position[table.rowid_column]] = cell.rowid
    return Row(cell.rowid, values, payload, flaw, oddity=flaw if flaw in (ZEROS, INVALID_TEXT) else None)
