"""The copies that may serve as sources: which is later, and how each relates to the newest. Only within one lineage
does a missing row prove a deletion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...catalog.past import landmarks
from ...catalog.past import lineage as past
from ...catalog.past.formats import Landmarks, StoredMark
from ...catalog.past.losses import highest_id
from ...catalog.sources import Origin
from ...hermes.tables import IDENTITY_KEY, MESSAGES, SESSIONS
from ...sqlitefile.rows import Row
from ..formats import SourceEntry
from ..read.source import Source
from ..read.table_reader import TableReader
from . import kinship

ANCESTOR = "ancestor"  # an earlier state of the newest source
DIVERGED = "diverged"  # the same store until a wipe or a restore; it has rows that the newest never saw
FOREIGN = "foreign"  # a copy of another store

_WORDS = {
    past.SAME_LINE: ANCESTOR,
    past.WENT_BACK: DIVERGED,
    past.WIPED: DIVERGED,
    past.ANOTHER_STORE: FOREIGN,
}


class Lineage(NamedTuple):
    relation: str
    fork: int = 0  # the last message id that both have in common; without messages, 1 if they have any past in common


def relate(newest: Source, older: Source, *, is_own: bool = False, remembered: Sequence[StoredMark] = ()) -> Lineage:
    """Pass `is_own` if the copy is known to have been taken of the file at this store's path. `remembered` are
    messages that the store has had."""
    ours, theirs = newest.reader(MESSAGES), older.reader(MESSAGES)
    if not (newest.is_store and older.is_store and ours and theirs):
        return _relate_by_rows(newest, older, is_own)
    names = theirs.table.position
    marks = (past.mark_of(row.rowid, dict(zip(names, row.values))) for row in theirs.in_order(newest_first=True))
    found = past.relate(
        past.Later((newest.meta or {}).get(IDENTITY_KEY), ours.sequence, partial(_find, ours)),
        past.Earlier((older.meta or {}).get(IDENTITY_KEY), None, marks),
        lambda: is_own or _share_a_session(newest, older) or _is_its_past(theirs, ours, remembered),
    )
    return Lineage(_WORDS[found.kind], found.fork)


def _relate_by_rows(newest: Source, older: Source, is_own: bool) -> Lineage:
    if not kinship.are_of_a_kind(newest, older):
        return Lineage(FOREIGN)
    found = kinship.compare(newest, older, is_own=is_own)
    if found.shares_rows:
        return Lineage(DIVERGED if found.has_gone_back else ANCESTOR, 1)
    if is_own:
        return Lineage(DIVERGED) if found.different or found.has_gone_back else Lineage(ANCESTOR, 1)
    if not (found.different or found.absent):
        return Lineage(ANCESTOR)
    # Nothing speaks against any past for a database that has never had a row.
    return Lineage(FOREIGN if found.different or kinship.progress(newest.database) else DIVERGED)


def _find(messages: TableReader, rowid: int) -> past.Mark:
    """Returns a message's mark from its row, or from the indexes if the row is lost."""
    row = messages.find(rowid)
    known = dict(zip(messages.table.position, row.values)) if row and not row.flaw else messages.evidence.known(rowid)
    return past.mark_of(rowid, known)


def _is_its_past(copy: TableReader, store: TableReader, remembered: Sequence[StoredMark]) -> bool:
    """Judges a copy that shares no message with the store. Without a mark to go by, the only hint is that it ends
    before the store begins."""
    marks = landmarks.marks_of(remembered)
    alike = {mark: past.is_same(_find(copy, mark.id), mark) for mark in marks}
    if any(alike.values()):
        return True
    # It has other messages under the ids of pruned ones, so that it ends early says nothing.
    if any(same is False and not past.is_same(_find(store, mark.id), mark) for mark, same in alike.items()):
        return False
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


@dataclass(eq=False)
class Candidate:
    name: str
    named: bool  # named by the operator, so all its rows are wanted; a copy that was found only fills holes
    label: str
    origin: Origin | None = None  # set if the copy is known to be of this same store
    source: Source | None = None
    lineage: Lineage | None = None
    messages: int | None = None
    newest_message_at: float | None = None
    certain_until: float | None = None
    landmarks: Landmarks | None = None
    progress: int = 0  # for a database without messages
    is_whole: bool = False  # its messages table is intact
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    path: str = ""
    fingerprint: tuple[int, int, int] | None = None

    @property
    def is_spare(self) -> bool:
        return bool(self.origin and self.origin["is_spare"]) and not self.named

    def as_dict(self, rows_used: int) -> SourceEntry:
        source = self.source
        return {
            "path": self.label,
            "relation": self.lineage.relation if self.lineage else None,
            "messages": self.messages,
            "newest_message_at": self.newest_message_at,
            "problem": self.problem,
            "notes": [*self.notes, *(source.notes + source.doubts if source else ())],
            "rows_used": rows_used,
        }


def recency(candidate: Candidate) -> tuple[float, int, int]:
    return candidate.newest_message_at or 0, candidate.messages or 0, candidate.progress


def ranked(candidates: list[Candidate], reopen: Callable[[Candidate], Source | None]) -> list[Candidate]:
    """Sort the latest first. Within one lineage the content decides, since a clock can be wrong and the newest
    conversation can be deleted. Between lineages, only the time of the newest message is left to go by."""
    order: list[Candidate] = []
    for each in sorted(candidates, key=recency, reverse=True):
        place = next((at for at, other in enumerate(order) if _follows(each, other, reopen)), len(order))
        order.insert(place, each)
    return order


def _follows(one: Candidate, other: Candidate, reopen: Callable[[Candidate], Source | None]) -> bool:
    if not (one.landmarks and other.landmarks and other.landmarks["highest_id"]):
        return False
    gain = highest_id(one.landmarks) - highest_id(other.landmarks)
    # If no id was used between the two copies, the one with fewer messages is later: some were deleted.
    has_deleted = not gain and one.is_whole and (one.messages or 0) < (other.messages or 0)
    source = reopen(one) if gain > 0 or has_deleted else None
    if not source:
        return False
    relation = landmarks.relate(landmarks.look(source.database, [other.landmarks]), other.landmarks)
    return relation.kind == past.SAME_LINE and bool(relation.fork or has_deleted)
