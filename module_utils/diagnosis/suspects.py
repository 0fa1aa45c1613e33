"""Infers the likely causes from what was seen. A cause is named only if it fits the damage and has evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..catalog.formats import DISK_FULL, HERMES, LOST_LOCKS, NEW_HOLDER, UPGRADE
from ..dates import text_of
from ..findings import Advisory
from ..quantities import duration_text
from ..text import counted
from . import telling
from .formats import (
    DELETED_FILES,
    FLIPPED_BITS,
    FOREIGN_BYTES,
    FOREIGN_WAL,
    MISPLACED_PAGE,
    SEARCH_ONLY,
    STALE_PAGE,
    TRUNCATED,
    UNKNOWN,
    UNREADABLE_SECTORS,
    ZEROED_PAGES,
    Cause,
    Event,
    Suspect,
)

# What each piece of evidence weighs. An advisory shows only that the store is exposed, unless it is the fault itself.
_PATTERN, _IN_WINDOW, _NEAR, _EXPOSED, _FAULT = 4, 5, 2, 1, 10
_FAULTS = ("search_sqlite", "lost_locks")
_LASTING = (UPGRADE, NEW_HOLDER, LOST_LOCKS, DISK_FULL)  # these can do harm later
_NOTICED_WITHIN = 60
_MOST_EVIDENCE = 3
_DAY, _HOUR = 86400, 3600
_NOTHING_SHARED = "Nothing was found that they share with this one."

_LOST_WRITES = (ZEROED_PAGES, STALE_PAGE, TRUNCATED, UNKNOWN)
_RACES = (STALE_PAGE, MISPLACED_PAGE, FOREIGN_WAL, TRUNCATED)


class Culprit(NamedTuple):
    cause: str
    prevention: str
    fits: tuple[str, ...]  # the signatures that it can leave
    events: tuple[str, ...] = ()
    advisories: tuple[str, ...] = ()
    typical: tuple[str, ...] = ()  # the signatures that are evidence of it by themselves


# Among equals, the first wins.
CULPRITS = (
    Culprit(
        "the search index was written by another SQLite than Hermes now has",
        "Let only one build of SQLite write to the store, and rebuild the search index after a change of SQLite.",
        (SEARCH_ONLY,),
        advisories=("search_sqlite",),
    ),
    Culprit(
        "the disk or its filesystem is failing",
        "Check the disk with smartctl and the filesystem with fsck. Move the store to a sound disk.",
        (*_LOST_WRITES, FOREIGN_BYTES, MISPLACED_PAGE, FLIPPED_BITS, SEARCH_ONLY),
        (telling.IO_ERROR,),
        typical=(UNREADABLE_SECTORS,),
    ),
    Culprit(
        "the host went down before the disk had stored its writes",
        "Shut the host down cleanly. Make sure that the disk or the hypervisor honours flushes, with no unsafe cache.",
        (*_LOST_WRITES, FOREIGN_BYTES, FOREIGN_WAL, SEARCH_ONLY),
        (telling.UNCLEAN_REBOOT,),
    ),
    Culprit(
        "a holder lost its locks, so that another process took the store for unused",
        "Restart that holder. Remove the plugin or tool in it that opens the store's files without SQLite.",
        (*_RACES, DELETED_FILES, UNKNOWN),
        (LOST_LOCKS,),
        ("lost_locks",),
    ),
    Culprit(
        "a program wrote to the store's file by mistake, as through a descriptor that it had closed",
        "Upgrade Hermes and its plugins, and check that no log or output is redirected to the store.",
        (),
        (LOST_LOCKS, NEW_HOLDER),
        typical=(FOREIGN_BYTES,),
    ),
    Culprit(
        "the store was replaced or copied without its own WAL",
        "Stop Hermes before you move or restore state.db, and always move its -wal and -shm files with it.",
        (STALE_PAGE,),
        (telling.REPAIR,),
        typical=(FOREIGN_WAL,),
    ),
    Culprit(
        "a command, a cleanup or a sync tool removed or replaced the store's files",
        "Keep cleanup and sync tools away from state.db, and never delete its -wal or -shm file.",
        (),
        (telling.REPAIR,),
        typical=(DELETED_FILES,),
    ),
    Culprit(
        "faulty memory or storage changed the data",
        "Test the memory with memtest86+ and the disk with smartctl, or move to another machine.",
        (),
        typical=(FLIPPED_BITS,),
    ),
    Culprit(
        "the disk ran full during a write or a copy",
        "Free some space, and keep logs and backups from filling the store's disk.",
        (*_LOST_WRITES, SEARCH_ONLY),
        (DISK_FULL,),
    ),
    Culprit(
        "another program used the store beside Hermes",
        "Give that program a snapshot, or have it open the store read-only and through SQLite.",
        (*_RACES, ZEROED_PAGES, FOREIGN_BYTES, DELETED_FILES, SEARCH_ONLY),
        (NEW_HOLDER,),
    ),
    Culprit(
        "Hermes ran out of memory, and was killed in the middle of its work",
        "Give the host or the unit more memory. A kill alone does no harm while the WAL is kept, so never delete it.",
        (*_RACES, ZEROED_PAGES, SEARCH_ONLY),
        (telling.OOM_KILL,),
    ),
    Culprit(
        "Hermes was killed in the middle of its work",
        "Give it time to stop, with TimeoutStopSec=60 or more, or Docker's stop_grace_period. Never delete its WAL.",
        (*_RACES, ZEROED_PAGES, SEARCH_ONLY),
        (telling.KILLED,),
        ("stop_timeout",),
    ),
    Culprit(
        "an upgrade changed the store, or two versions used it at once",
        "Stop every Hermes process before an upgrade, also the dashboard and open chats, and take a snapshot first.",
        (*_RACES, DELETED_FILES, SEARCH_ONLY),
        (UPGRADE,),
    ),
    Culprit(
        "the store's filesystem does not keep locks or writes in order",
        "Move Hermes' home to a local disk, or into a volume of the container's own.",
        (*_RACES, ZEROED_PAGES, SEARCH_ONLY, UNKNOWN),
        advisories=("filesystem",),
    ),
    Culprit(
        "the store is exposed to SQLite's rare WAL-reset bug, though nothing shows that it struck",
        "Upgrade Hermes' SQLite to 3.51.3 or later, or to 3.50.7 or 3.44.6.",
        (STALE_PAGE,),
        advisories=("wal_reset_bug",),
    ),
)


def likely(cause: Cause, advisories: Sequence[Advisory]) -> list[Suspect]:
    """Returns the likeliest first, or none if the evidence points nowhere."""
    weighed = []
    for culprit in (each for each in CULPRITS if cause["signature"] in (*each.fits, *each.typical)):
        found = list(_evidence(culprit, cause, advisories))
        # A short stop timeout only explains a kill that was seen.
        if found and not (culprit.events and all(weight == _EXPOSED for weight, _ in found)):
            evidence = [text for _, text in sorted(found, key=lambda each: -each[0])][:_MOST_EVIDENCE]
            suspect = Suspect(cause=culprit.cause, evidence=evidence, prevention=culprit.prevention)
            weighed.append((sum({weight for weight, _ in found}), suspect))
    return [suspect for _, suspect in sorted(weighed, key=lambda each: -each[0])]


def _evidence(culprit: Culprit, cause: Cause, advisories: Sequence[Advisory]) -> Iterator[tuple[int, str]]:
    is_typical = cause["signature"] in culprit.typical
    if is_typical:
        yield _PATTERN, next(iter(cause["seen"]), telling.SIGNATURES[cause["signature"]])
    for event in reversed(_suspicious(cause)):
        if event["kind"] in culprit.events:
            # Without a start, the window is too wide for an event to count for much.
            is_within = event["at"] >= (cause["last_sound_at"] or float("inf"))
            # An event that fits many patterns does not outweigh a pattern that names its cause.
            weight = _IN_WINDOW if is_within and (is_typical or not _is_telltale(cause, event)) else _NEAR
            yield weight, f"at {text_of(event['at'])}, {event['message']}"
    for each in advisories:
        if each["check"] in culprit.advisories:
            yield _FAULT if each["check"] in _FAULTS else _EXPOSED, each["message"]


def _is_telltale(cause: Cause, event: Event) -> bool:
    is_direct = event["kind"] in (telling.IO_ERROR, LOST_LOCKS) and cause["signature"] != FOREIGN_BYTES
    return not is_direct and any(cause["signature"] in each.typical for each in CULPRITS)


def _suspicious(cause: Cause) -> list[Event]:
    """Returns the events that can have done the damage."""
    sound, damaged = cause["last_sound_at"] or 0, cause["first_damaged_at"] or float("inf")
    in_time = (
        each
        for each in cause["events"]
        if each["at"] <= damaged + _NOTICED_WITHIN
        and (each["at"] >= sound - _NOTICED_WITHIN or each["kind"] in _LASTING)
    )
    return [each for each in in_time if not _is_innocent(each)]


def _is_innocent(event: Event) -> bool:
    kind, subject = event["kind"], event["subject"]
    if kind == telling.OOM_KILL:
        return not (subject.startswith(("hermes", "python")) or subject.endswith(".service"))
    # SQLite also says "disk I/O error" of a file that is damaged already. And Hermes is meant to hold its store.
    if kind in (telling.IO_ERROR, NEW_HOLDER):
        return subject.startswith(HERMES)
    return kind in (telling.COMPLAINT, telling.OTHER_DISK)


def repeats(cause: Cause, earlier: Sequence[Cause]) -> list[str]:
    """Says what this incident shares with earlier ones."""
    if not earlier:
        return []
    shared = Counter(trait for each in earlier for trait in _traits(each) if trait in _traits(cause))
    if (at := _moment(cause)) is not None:
        others = (abs(other - at) for other in map(_moment, earlier) if other is not None)
        alike = sum(gap > _DAY / 2 and min(gap % _DAY, -gap % _DAY) <= _HOUR for gap in others)
        shared[f"the time of day, about {text_of(at)[11:16]} UTC, which suggests a scheduled job"] = alike
    now, before = cause["first_damaged_at"], max(each["first_damaged_at"] or 0 for each in earlier)
    gap = f", the last one {duration_text(now - before)} before this" if now and 0 < before < now else ""
    told = [f"{count} of them shared {trait}." for trait, count in shared.most_common() if count]
    return [f"This store has had {counted(len(earlier), 'earlier incidents')}{gap}.", *(told or [_NOTHING_SHARED])]


def _traits(cause: Cause) -> list[str]:
    signature, found = cause["signature"], []
    if signature != UNKNOWN:
        found.append(f"the pattern: {telling.SIGNATURES.get(signature, signature)} ({signature})")
    if signature == FOREIGN_BYTES and cause["foreign_kind"] in telling.FOREIGN_KINDS:
        found.append(f"the kind of bytes: {telling.FOREIGN_KINDS[cause['foreign_kind']]}")
    for event in _suspicious(cause):
        found.append(f"an event at the time: {telling.KINDS.get(event['kind'], event['kind'])}")
        if event["kind"] in (NEW_HOLDER, LOST_LOCKS):
            found.append(f"the holder {event['subject']}")
    return list(dict.fromkeys((*found, *(f"the damaged table {name}" for name in cause["tables"]))))


def _moment(cause: Cause) -> float | None:
    """Returns the middle of the window, if that is narrow enough to tell the time of day."""
    sound, damaged = cause["last_sound_at"], cause["first_damaged_at"]
    return (sound + damaged) / 2 if sound and damaged and damaged - sound <= 2 * _HOUR else None
