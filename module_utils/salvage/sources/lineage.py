"""How an older copy relates to the newest source. Only within one lineage does a missing row prove a deletion."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...catalog.past import lineage
from ...catalog.past.lineage import Mark
from ...hermes.tables import IDENTITY_KEY, MESSAGES, SESSIONS
from ...sqlitefile.rows import Row
from ..read.source import Source
from ..read.table_reader import TableReader

ANCESTOR = "ancestor"  # an earlier state of the newest source
DIVERGED = "diverged"  # the same store until a wipe or a restore; it has rows that the newest never saw
FOREIGN = "foreign"  # a copy of another store

_WORDS = {
    lineage.SAME_LINE: ANCESTOR,
    lineage.WENT_BACK: DIVERGED,
    lineage.WIPED: DIVERGED,
    lineage.ANOTHER_STORE: FOREIGN,
}


class Lineage(NamedTuple):
    relation: str
    fork: int = 0  # the last message id that both have in common


def relate(newest: Source, older: Source, *, is_own: bool = False) -> Lineage:
    """Pass `is_own` if the copy is known to have been taken of the file at this store's path."""
    ours, theirs = newest.reader(MESSAGES), older.reader(MESSAGES)
    if not (newest.is_store and older.is_store and ours and theirs):
        shared = any(name in older.schema.tables and not name.startswith("sqlite_") for name in newest.schema.tables)
        return Lineage(ANCESTOR if shared and newest.is_store == older.is_store else FOREIGN)
    names = theirs.table.position
    marks = (lineage.mark_of(row.rowid, dict(zip(names, row.values))) for row in theirs.in_order(newest_first=True))
    found = lineage.relate(
        lineage.Later((newest.meta or {}).get(IDENTITY_KEY), ours.sequence, partial(_find, ours)),
        lineage.Earlier((older.meta or {}).get(IDENTITY_KEY), None, marks),
        lambda: is_own or _ends_before(theirs, ours) or _share_a_session(newest, older),
    )
    return Lineage(_WORDS[found.kind], found.fork)


def _find(messages: TableReader, rowid: int) -> Mark:
    """Returns a message's mark from its row, or from the indexes if the row is lost."""
    row = messages.find(rowid)
    known = dict(zip(messages.table.position, row.values)) if row and not row.flaw else messages.evidence.known(rowid)
    return lineage.mark_of(rowid, known)


def _ends_before(copy: TableReader, store: TableReader) -> bool:
    """Whether the copy ends before the store begins: the only hint that an unknown file is the store's past."""
    first, last = _first_time(store), next(copy.in_order(newest_first=True), None)
    return first is None or not last or _value(copy, last, "timestamp") <= first


def _first_time(messages: TableReader) -> float | None:
    """Returns the first message's time, from the rows or, if the first rows are lost, from the indexes."""
    times = [messages.evidence.known(rowid).get("timestamp") for rowid, *_ in islice(messages.evidence.rowids(), 1)]
    times += [_value(messages, row, "timestamp") for row in islice(messages.in_order(), 1)]
    return min((time for time in times if isinstance(time, (int, float))), default=None)


def _share_a_session(newest: Source, older: Source) -> bool:
    ours, theirs = newest.reader(SESSIONS), older.reader(SESSIONS)
    if not ours or not theirs or "started_at" not in ours.table.position.keys() & theirs.table.position.keys():
        return False
    known = {(_value(ours, row, "id"), _value(ours, row, "started_at")) for row in ours.in_order()}
    return any((_value(theirs, row, "id"), _value(theirs, row, "started_at")) in known for row in theirs.in_order())


def _value(reader: TableReader, row: Row, column: str) -> Any:
    value = row.values[reader.table.position[column]]
    return 0 if column == "timestamp" and not isinstance(value, (int, float)) else value
