"""The cause of damage, as reports store it and `statedb why --json` prints it. None of it is text from the store."""

# Annotations are evaluated when a report is read, also on Python 3.9.
# ruff: noqa: UP045

from __future__ import annotations

from typing import Optional, TypedDict

ZEROED_PAGES = "zeroed_pages"
FOREIGN_BYTES = "foreign_bytes"
MISPLACED_PAGE = "misplaced_page"
STALE_PAGE = "stale_page"
FLIPPED_BITS = "flipped_bits"
TRUNCATED = "truncated"
FOREIGN_WAL = "foreign_wal"
UNREADABLE_SECTORS = "unreadable_sectors"
SEARCH_ONLY = "search_only"
DELETED_FILES = "deleted_files"
UNKNOWN = "unknown"


class Damage(TypedDict):
    """What the files themselves show."""

    signature: str
    foreign_kind: Optional[str]  # of foreign bytes: "log", "json", "tls", "text" or "binary"
    pages: list[int]  # the first few that show it
    seen: list[str]  # a sentence for each observation


class Event(TypedDict):
    at: float
    kind: str
    message: str
    subject: str  # the name of a holder or a unit, or empty


class Suspect(TypedDict):
    """An inference, unlike the rest."""

    cause: str
    evidence: list[str]
    prevention: str


class Cause(Damage):
    tables: list[str]  # the damaged tables and indexes
    last_sound_at: Optional[float]
    first_damaged_at: Optional[float]
    events: list[Event]
    not_read: list[str]  # the sources of events that could not be read, and why
    likely: list[Suspect]  # the likeliest first
    repeats: list[str]  # what this incident shares with earlier ones
