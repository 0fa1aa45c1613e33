"""Finds the time span and the conversations of the messages that are, or may be, lost or partial."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...hermes.tables import MESSAGES, TIME_COLUMNS, is_plausible_time, time_range
from ..sources.source_set import SourceSet
from .table_output import TableOutput

_LIKE_AN_ID = re.compile(r"[!-~]{1,128}")


class TimeSpan(NamedTuple):
    """In Unix seconds. None is an open end."""

    since: float | None = None
    until: float | None = None


def span(messages: TableOutput, sources: SourceSet) -> TimeSpan:
    """Returns the time span of the loss. A row whose time is in no index is dated by its neighbours."""
    account, base = messages.account, sources.base
    copies = [each for each in sources.candidates if each.source is base] if sources.authority_lost else sources.pasts
    if copies:
        return TimeSpan(
            min(filter(None, (each.certain_until or each.newest_message_at for each in copies)), default=None)
        )
    reader = base.reader(MESSAGES)
    ids = [key[0] for key in (*account.lost, *account.withheld, *account.partial, *account.outdated)]
    if reader and account.unnamed != 0:
        ids += [end for gap in reader.gaps for end in gap]
    # If rows may be missing without a trace, the span is unknown.
    if not ids or not reader or base.doubts or sources.options.mixed or (base.lost_writes and account.unnamed != 0):
        return TimeSpan()

    def time_at(rowid: int, side: str, order: str) -> float | None:
        column = TIME_COLUMNS[MESSAGES]
        indexed = reader.evidence.known(rowid).get(column)
        query = f"SELECT {column} FROM {MESSAGES} WHERE id {side} ? AND {column} BETWEEN ? AND ? ORDER BY id {order}"
        near = messages.writer.connection.execute(f"{query} LIMIT 1", (rowid, *time_range())).fetchone()
        return indexed if is_plausible_time(indexed) else near[0] if near else None

    return TimeSpan(time_at(min(ids), "<", "DESC"), time_at(max(ids), ">", "ASC"))


def conversations(messages: TableOutput, sources: SourceSet) -> list[str]:
    """Returns the session ids of the lost and partial messages, as far as an index or the new store has them."""
    account, reader = messages.account, sources.base.reader(MESSAGES)
    found = []
    if "session_id" in messages.writer.table.position:
        query = f"SELECT session_id FROM {MESSAGES} WHERE id = ?"
        for key in account.partial | account.outdated:
            found += [session for (session,) in messages.writer.connection.execute(query, key)]
    if reader:
        found += [reader.evidence.known(key[0]).get("session_id") for key in account.lost | account.withheld]
    return session_ids(found)


def session_ids(found: Iterable[object]) -> list[str]:
    """Keep only values that look like ids. Damage can put message text in that column, and reports hold none."""
    return sorted({each for each in found if isinstance(each, str) and _LIKE_AN_ID.fullmatch(each)})
