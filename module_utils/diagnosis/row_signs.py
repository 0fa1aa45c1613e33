"""Finds damage inside rows, where no structure shows it, by comparing them with an index or another copy."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..hermes import search
from ..hermes.tables import MESSAGES
from ..sqlitefile.btree import Cell, Node
from ..sqlitefile.database import Database
from ..sqlitefile.record import MalformedRecord, RawText, decode
from ..sqlitefile.rows import INVALID_TEXT, ZEROS, Row, rows_on
from ..sqlitefile.schema import SCHEMA_TABLE, Index, Table
from ..sqlitefile.survey import Survey
from . import byte_signs, page_signs
from .byte_signs import Clue
from .formats import MISPLACED_PAGE, STALE_PAGE

_SLOTS = 1 << 18
_MOST_ROWS = 16
_CONTENT = "content"


def flawed(survey: Survey, table: Table) -> Iterator[Clue]:
    """The rows whose own bytes show damage."""
    for node, cell, row in islice((each for each in _rows(survey, table) if each[2].flaw), _MOST_ROWS):
        page = [node.number, *survey.overflow_of(cell)][-1]
        if sign := page_signs.of_page(survey.pages, node.number):
            yield sign
        elif row.flaw == ZEROS:
            yield byte_signs.zeros(page)
        elif row.flaw == INVALID_TEXT:
            texts = (value for value in row.values if isinstance(value, RawText))
            signs = filter(None, (_of_invalid_text(text, row.payload, page) for text in texts))
            # Another row's overflow page can split a character, just as a flipped bit does.
            yield from (each for each in signs if each.foreign_kind or not cell.overflow)


def in_schema(database: Database, survey: Survey) -> Iterator[Clue]:
    """The definitions that cannot be parsed."""
    yield from flawed(survey, SCHEMA_TABLE)
    rejected = {entry.name for entry in database.schema.rejected}
    for node, _, row in _rows(survey, SCHEMA_TABLE):
        if row.values and row.values[1] in rejected:
            yield from filter(None, [byte_signs.printed_into(row.payload, node.number)])


def against_index(database: Database, survey: Survey, table: Table, index: Index) -> Iterator[Clue]:
    """For an index that SQLite finds to be at odds with its table."""
    if table.without_rowid or not all(name in table.position for name in index.columns):
        return
    places = [table.position[name] for name in index.columns if name]
    # A row and its entry cancel out, so memory does not grow with the table.
    slots = array("q", bytes(8 * _SLOTS))
    for _, _, row in _rows(survey, table):
        slots[row.rowid % _SLOTS] ^= hash((*(row.values[at] for at in places if row.values), row.rowid))
    for _, entry in _entries(survey, index):
        slots[entry[-1] % _SLOTS] ^= hash(tuple(entry))
    if not any(slots):
        yield Clue(MISPLACED_PAGE, -1, f"{index.name} has exactly the right entries, but its pages are out of order.")
        return
    for page, entry in islice((each for each in _entries(survey, index) if slots[each[1][-1] % _SLOTS]), _MOST_ROWS):
        twin = database.row(table.name, entry[-1])
        pairs = zip((twin.values[at] for at in places), entry) if twin and twin.values else ()
        unlike = [pair for pair in pairs if pair[0] != pair[1]]
        for ours, listed in unlike:
            # Damage to a value cannot change its length, and the numbers 0 and 1 take no bytes.
            if len(unlike) == 1 and ({ours, listed} <= {0, 1, None} or len(_raw(ours)) != len(_raw(listed))):
                yield Clue(STALE_PAGE, page, "is well formed, but lists another version of a row than its table has")
            elif sign := _either_changed(_raw(ours), _raw(listed), page):
                yield sign


def of_message(database: Database, rowid: int) -> Iterator[Clue]:
    """For a message that is known to differ from its copies in search. It reads no other."""
    table, twin = database.schema.tables[MESSAGES], database.row(search.INLINE_COPIES[0], rowid)
    node, row = database.leaf_for(table.root, rowid), database.row(MESSAGES, rowid)
    if node and row and row.values and twin and twin.values:
        ours = _raw(row.values[table.position[_CONTENT]])
        cell = next(each for each in node.cells if each.rowid == rowid)
        yield from _altered(node, cell, ours, _raw(twin.values[-1])[: len(ours)])


def against_search(database: Database, survey: Survey) -> Iterator[Clue]:
    """An inline search index keeps a copy of each message, which begins with its text."""
    name = next((each for each in search.INLINE_COPIES if each in survey.trees), None)
    table = database.schema.tables.get(MESSAGES)
    if name and table and _CONTENT in table.position:
        for node, cell, row, twin in _pairs(survey, table, survey, database.schema.tables[name]):
            ours = _raw(row.values[table.position[_CONTENT]])
            yield from _altered(node, cell, ours, _raw(twin.values[-1])[: len(ours)])


def against_earlier(database: Database, survey: Survey, earlier: Database) -> Iterator[Clue]:
    """Compares only the texts of messages, which Hermes never replaces by others of the same length."""
    table, before = (each.schema.tables.get(MESSAGES) for each in (database, earlier))
    if table and before:
        places = [(at, before.position[name]) for name, at in table.position.items() if name in before.position]
        walked = earlier.survey_with(earlier.schema, only={MESSAGES})
        for node, cell, row, twin in _pairs(survey, table, walked, before):
            if row.payload != twin.payload and len(row.payload) == len(twin.payload):
                # A write runs across values. A single bit, though, may be a flag that Hermes has changed.
                yield from (each for each in _altered(node, cell, row.payload, twin.payload) if each.foreign_kind)
                for ours, theirs in ((row.values[at], twin.values[other]) for at, other in places):
                    if isinstance(theirs, str):
                        yield from _altered(node, cell, _raw(ours), _raw(theirs))


def _altered(node: Node, cell: Cell, ours: bytes, theirs: bytes) -> Iterator[Clue]:
    sign = byte_signs.changed(ours, theirs, node.number)
    if sign and cell.overflow and sign.foreign_kind in ("text", "json"):
        # Another row's overflow page holds text too.
        sign = None if sum(map(int.__ne__, ours, theirs)) > len(node.data) // 4 else sign
    yield from filter(None, [sign])


def _pairs(survey: Survey, table: Table, theirs: Survey, other: Table) -> Iterator[tuple[Node, Cell, Row, Row]]:
    """Yields each row with the other table's row of the same rowid, reading both tables once."""
    twins = (row for _, _, row in _rows(theirs, other))
    twin = next(twins, None)
    for node, cell, row in _rows(survey, table):
        while twin and twin.rowid < row.rowid:
            twin = next(twins, None)
        if twin and twin.rowid == row.rowid and twin.values and row.values:
            yield node, cell, row, twin


def _rows(survey: Survey, table: Table) -> Iterator[tuple[Node, Cell, Row]]:
    for node in survey.pages.nodes(survey.trees[table.name].leaves.pages):
        yield from ((node, cell, row) for cell, row in zip(node.cells, rows_on(survey, node, table)))


def _entries(survey: Survey, index: Index) -> Iterator[tuple[int, list[Any]]]:
    for node in survey.pages.nodes(survey.trees[index.name].leaves.pages):
        for cell in node.cells:
            with suppress(MalformedRecord):
                entry = decode(survey.payload(node, cell), survey.pages.header.encoding)
                if entry and isinstance(entry[-1], int):
                    yield node.number, entry


def _either_changed(one: bytes, other: bytes, page: int) -> Clue | None:
    """Nothing says which of two values is the right one, and any text is a possible value."""
    signs = (byte_signs.changed(*pair, page) for pair in ((one, other), (other, one)))
    return next((each for each in signs if each and each.foreign_kind != "text"), None)


def _of_invalid_text(text: bytes, record: bytes, page: int) -> Clue | None:
    valid = text.decode(errors="ignore").encode()
    try:
        text.decode()
    except UnicodeDecodeError as error:
        sign = byte_signs.written_over(record, record.find(text) + error.start, page)
        if sign and sign.foreign_kind in ("tls", "binary"):
            return sign
    # One bit spoils at most one character.
    return byte_signs.flipped(page) if 0 < len(text) - len(valid) <= 4 and len(text) > 16 else None


def _raw(value: Any) -> bytes:
    if isinstance(value, float):
        return struct.pack(">d", value)
    return value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else b""
