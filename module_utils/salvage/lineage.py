"""How an older copy is related to the newest source. Only within one line does absence mean deletion."""

from __future__ import annotations

from itertools import islice
from typing import Any, NamedTuple

from ..hermes.tables import IDENTITY_KEY, MESSAGE_IDENTITY, MESSAGES, SESSIONS
from ..sqlitefile.rows import Row
from .reader import TableReader
from .source import Source

ANCESTOR = "ancestor"  # an earlier state of the newest source
DIVERGED = "diverged"  # the same store until a wipe or a restore; it has rows that the newest never saw
FOREIGN = "foreign"  # a copy of another store


class Lineage(NamedTuple):
    relation: str
    fork: int = 0  # the last message id that both have in common


def relate(newest: Source, older: Source) -> Lineage:
    ours, theirs = newest.reader(MESSAGES), older.reader(MESSAGES)
    if not (newest.is_store and older.is_store and ours and theirs):
        shared = {
            name for name in newest.schema.tables.keys() & older.schema.tables.keys() if not name.startswith("sqlite_")
        }
        return Lineage(ANCESTOR if shared and newest.is_store == older.is_store else FOREIGN)
    fork, strayed = 0, False
    for row in theirs.in_order(newest_first=True):
        same = _same_message(ours, theirs, row)
        if same:
            fork = row.rowid
            break
        strayed |= same is False or (ours.sequence is not None and row.rowid > ours.sequence)
    if fork:
        return Lineage(DIVERGED if strayed else ANCESTOR, fork)
    identities = {(source.meta or {}).get(IDENTITY_KEY) for source in (newest, older)} - {None}
    if not strayed and len(identities) < 2:
        return Lineage(ANCESTOR)
    # After a wipe the store starts again, so all of its history comes before all that it holds now.
    first, last = _first_time(ours), next(theirs.in_order(newest_first=True), None)
    follows = first is None or not last or _value(theirs, last, "timestamp") <= first
    return Lineage(DIVERGED if follows or _share_a_session(newest, older) else FOREIGN)


def _first_time(messages: TableReader) -> float | None:
    """From the rows, or from the indexes where the first rows are lost."""
    times = [messages.witnesses.known(rowid).get("timestamp") for rowid, *_ in islice(messages.witnesses.rowids(), 1)]
    times += [_value(messages, row, "timestamp") for row in islice(messages.in_order(), 1)]
    return min((time for time in times if isinstance(time, (int, float))), default=None)


def _same_message(ours: TableReader, theirs: TableReader, row: Row) -> bool | None:
    """Whether the newest source means the same message by this id. None if it does not know the id."""
    twin = ours.find(row.rowid)
    known = dict(zip(ours.table.position, twin.values)) if twin and not twin.flaw else ours.witnesses.known(row.rowid)
    agree = [known[name] == _value(theirs, row, name) for name in MESSAGE_IDENTITY if name in known]
    if not agree:
        return None
    # One differing value beside the same text is damage, not another message.
    return all(agree) or (
        any(agree) and known.get("content") is not None and known["content"] == _value(theirs, row, "content")
    )


def _share_a_session(newest: Source, older: Source) -> bool:
    ours, theirs = newest.reader(SESSIONS), older.reader(SESSIONS)
    if not ours or not theirs or "started_at" not in ours.table.position.keys() & theirs.table.position.keys():
        return False
    known = {(_value(ours, row, "id"), _value(ours, row, "started_at")) for row in ours.in_order()}
    return any((_value(theirs, row, "id"), _value(theirs, row, "started_at")) in known for row in theirs.in_order())


def _value(reader: TableReader, row: Row, column: str) -> Any:
    value = row.values[reader.table.position[column]]
    return 0 if column == "timestamp" and not isinstance(value, (int, float)) else value
