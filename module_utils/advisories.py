"""The advisories by their `check`: which of them the watchdogs tell, and which an operator can acknowledge."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .errors import BadSetting
from .findings import EXIT_STATUS, Advisory
from .next_step import advice, name_of

GROWTH, LOW_DISK = OF_ROOM = ("growth", "low_disk")
DAMAGED_ARCHIVE = "damaged_archive"

# Each of these leads to a fault unless somebody acts. It is an alert with this headline for as long as it lasts.
WARNINGS = {
    "lost_locks": "a process has lost its locks on a database",
    "pinned_wal": "a reader keeps a WAL growing",
    "journal_mode": "the journal mode differs from Hermes' configuration",
    "unmigrated": "the store has not been migrated yet",
    "search_sqlite": "the search index was written by another SQLite",
    DAMAGED_ARCHIVE: "an archive of conversations is damaged or missing",
    GROWTH: "the disk will soon have too little room",
    LOW_DISK: "the disk has too little room for a recovery",
}
# These come with the installation, and an operator may have no way to change them. They are told once.
STANDING = {
    "wal_reset_bug": "Hermes' SQLite has the WAL-reset bug",
    "filesystem": "the store is on a filesystem with unreliable locks",
}
_ONLY_IN_A_PROBE = ("stop_timeout", "unmanaged_gateway", "gateway_down", "fenced", "references", "values")
# A loss of messages is not among them. It is accepted with a snapshot, and the next one is news again.
NAMES = sorted((*WARNINGS, *STANDING, *_ONLY_IN_A_PROBE))


def checked(names: Iterable[str]) -> list[str]:
    """Checks the names that an operator has given."""
    given = sorted(set(names))
    for name in (each for each in given if each not in NAMES):
        why = "is a verdict, and a fault cannot be acknowledged" if name in EXIT_STATUS else "cannot be acknowledged"
        raise BadSetting(f"{name_of('acknowledge')} has {name!r}, which {why}. Choose from {', '.join(NAMES)}.")
    return given


def to_tell(found: Iterable[Advisory], acknowledged: Collection[str]) -> list[Advisory]:
    """The Hermes user can write the stored names, so one that cannot be acknowledged has no effect."""
    return [_with_hint(each) for each in found if each["check"] not in acknowledged or each["check"] not in NAMES]


def _with_hint(advisory: Advisory) -> Advisory:
    hint = advice("If you cannot, add {} to {acknowledge}", advisory["check"])
    return {**advisory, "message": f"{advisory['message']}. {hint}"} if advisory["check"] in STANDING else advisory
