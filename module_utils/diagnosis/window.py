"""Bounds the moment of damage. A look at the store counts as sound only if it would have seen all of that damage."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..backups.increments import extend
from ..catalog import timeline, verdicts
from ..catalog.increments import parts
from ..catalog.points import Point, points
from ..errors import StatedbError
from ..findings import SEARCH_DAMAGED, WIPED, Finding
from ..health.contents import ORPHANS
from ..hermes import runtime
from ..hermes.store import Store
from ..hermes.tables import LEASES
from ..sqlitefile.database import schema_of
from ..writer.blueprint import data_tables
from .formats import DELETED_FILES, FLIPPED_BITS, FOREIGN_BYTES, MISPLACED_PAGE, TRUNCATED, ZEROED_PAGES

# The least that it takes to see a fault. Each also sees what those before it see.
_INCREMENT, _LEAN_SNAPSHOT, _FULL_SNAPSHOT, _FULL_CHECK, _NOTHING = range(5)
# These show at once, and a write has made them. Any other may pass for an edit, or leave the file's times as they were.
_PLAIN = (ZEROED_PAGES, FOREIGN_BYTES, MISPLACED_PAGE, TRUNCATED, DELETED_FILES)
_OF_THE_OUTLINE = ("header", "size", "schema", "sequence", "handles")
_CONSEQUENCES = ("write", "open")


class Window(NamedTuple):
    last_sound_at: float | None
    first_damaged_at: float | None


class Swap(NamedTuple):
    """The last operation that gave Hermes another file. What was seen before it is about the old one."""

    at: float
    sound_at: float | None  # when the new file is known to have been sound


def of(store: Store, copy: str, damage: Sequence[Finding], signature: str, seen_at: float, swap: Swap | None) -> Window:
    """`copy` has the store as it was found at `seen_at`."""
    with store.account.acting():
        needed = _needed(damage, signature, _swept_tables(copy))
    row, known = points(store, trusting=True).all, verdicts.read(store)
    looks = _Looks(store, needed, signature in _PLAIN, {each.get("table") for each in damage})
    times, now, since = [each.at for each in row], min(seen_at, time.time()), swap.at if swap else 0
    passed = [known["passed_at"] if needed <= _FULL_CHECK else None, _last_believed(row, looks, now)]
    sound = [at for at in passed if at and at >= since]
    if swap and swap.sound_at and needed < _NOTHING:
        sound.append(swap.sound_at)
    last_sound_at = max((at for at in sound if at <= now), default=None)
    # A clock that is behind dates a sighting too early. That then contradicts what was written before it.
    earliest = max(since, known["passed_at"] or 0, *sound, looks.last_label(row))
    if seen_at < max([earliest, *times]) - timeline.SLACK:
        return Window(last_sound_at, None)
    seen = [*verdicts.sightings(known, damage), *(() if None in timeline.trusted(times) else looks.damaged_at(row))]
    return Window(last_sound_at, min([seen_at, *(at for at in seen if at > earliest)]))


def _last_believed(row: Sequence[Point], looks: _Looks, limit: float) -> float | None:
    """The run of times that wins may still be the wrong one, so a point must not be dated after any that follows it."""
    for point, trusted in reversed(list(zip(row, timeline.trusted([each.at for each in row])))):
        if trusted and point.at <= limit and (at := looks.sound_at(point)):
            return at if at <= limit else point.at
        limit = min(limit, point.at + timeline.SLACK)
    return None


class _Looks(NamedTuple):
    """Reads what the points say about one damage."""

    store: Store
    needed: int
    is_plain: bool
    tables: Collection[str | None]

    def sound_at(self, point: Point) -> float | None:
        if manifest := point.snapshot:
            has_search = manifest.get("search") == "kept" and runtime.NOT_HERMES not in manifest.get("not_checked", ())
            is_thorough = self.needed <= (_FULL_SNAPSHOT if has_search else _LEAN_SNAPSHOT)
            return point.at if is_thorough and point.is_good and (self.is_plain or not point.doubts) else None
        header = None if self.needed > _INCREMENT or point.gap else point.header
        if not header:
            return None
        if header["state"] == parts.DAMAGED:
            return min(header.get("held", {}).values(), default=None) if self.is_plain else None
        if not self.is_plain:
            return point.at if header["state"] == parts.EXACT and not point.doubts else None
        # A sweep that gave way to a writer read some pages before its time.
        if point.until > point.at and not self._is_unwritten(point):
            return point.until
        return point.at if header["state"] == parts.EXACT else header.get("since")

    def damaged_at(self, row: Sequence[Point]) -> Iterator[float]:
        """Yields the times of the last points, for as long as they show this damage."""
        for point in (one for each in reversed(row) for one in reversed(each.unfolded())):
            header = None if point.gap else point.header
            if not (header and any(name in self.tables for name in header.get("held", ()))):
                return
            yield point.at

    def last_label(self, row: Sequence[Point]) -> float:
        """Returns the time of the last sound point, whether or not it can be believed."""
        return next(filter(None, map(self.sound_at, reversed(row))), 0)

    def _is_unwritten(self, point: Point) -> bool:
        """An increment reads no page of a file whose times are unchanged. If they still are, no write did the harm."""
        head = point.chain.head if point.chain else None
        with self.store.account.acting():
            return bool(head and head["stamp"] and head["stamp"] == extend.stamp(self.store.path))


def _needed(damage: Sequence[Finding], signature: str, swept: Collection[str]) -> int:
    def needed_for(fault: Finding) -> int:
        if fault["check"] == "retired_wal":
            return _NOTHING  # Hermes saved that WAL some time after it was deleted
        if fault["check"] == ORPHANS:
            return _FULL_CHECK  # a snapshot is taken all the same
        if fault["verdict"] == SEARCH_DAMAGED:
            return _FULL_SNAPSHOT
        is_swept = fault["code"] == "pages_damaged" and fault.get("table") in swept
        if fault["verdict"] == WIPED or fault["check"] in _OF_THE_OUTLINE:
            return _INCREMENT
        return _INCREMENT if is_swept and signature in (*_PLAIN, FLIPPED_BITS) else _LEAN_SNAPSHOT

    # All that lay behind the cut is damaged by it, and every look sees the cut itself.
    if signature == TRUNCATED and any(each["check"] == "size" for each in damage):
        return _INCREMENT
    return max(map(needed_for, [each for each in damage if each["check"] not in _CONSEQUENCES]), default=_FULL_CHECK)


def _swept_tables(copy: str) -> set[str]:
    """Returns the tables whose pages an increment reads. It reads no index, and nothing of search."""
    with suppress(StatedbError, OSError):
        return {each.name for each in data_tables(schema_of(copy))} - set(LEASES)
    return set()
