"""The stored records of what the watchdogs have seen around a store, and of what was erased from it."""

from typing import TypedDict

FORMAT = 1

# The kinds of change, and the subjects of an upgrade.
NEW_HOLDER, LOST_LOCKS, UPGRADE, DISK_FULL = "new_holder", "lost_locks", "upgrade", "disk_full"
HERMES, SQLITE = "Hermes", "SQLite"


class Change(TypedDict):
    at: float
    kind: str
    subject: str
    message: str


class Observed(TypedDict):
    format: int
    since: float
    holders: dict[str, float]  # each program that has held the store, and about when it last did
    services: list[list[int]]  # the pid and start time of Hermes' services, when their version was read
    versions: dict[str, str]
    conditions: dict[str, float]  # the changes that still hold, such as a full disk, and when each was last noted
    changes: list[Change]


class Erasures(TypedDict):
    format: int
    sessions: dict[str, float]  # by id, the time up to which it was erased
