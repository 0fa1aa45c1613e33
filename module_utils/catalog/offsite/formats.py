"""The stored formats of copies off the host. docs/reference/formats.md describes them."""

import re
from collections.abc import Iterable
from typing import TypedDict

from ...hermes import homes
from ..past.formats import Known

FORMAT = 1
CONTENTS, SENT, BASE = "contents.json", "sent.json", "base.db"
SERIES, UPKEEP = "series.json", "upkeep.json"
STORES, OTHERS, OUTSIDE = "stores", "others", "outside"
DAMAGED = ".damaged"  # ends the name of a plain copy that has failed its check
# A copy has the user's ~ under this name. No file of the home can have it, and a rebuild can leave files there.
USER_HOME = f"{homes.REBUILT}/user-home"


def split_key(key: str) -> tuple[str, str]:
    """Splits a path within the home into its profile's folder, with a slash or empty, and the path within that."""
    profile = re.match(r"profiles/[^/]+/", key)
    return (profile[0], key[profile.end() :]) if profile else ("", key)


def has_sessions(key: str) -> bool:
    return split_key(key)[1] == homes.STORE


def is_files(key: str) -> bool:
    return split_key(key)[1] == homes.FILES


def other_databases(with_points: Iterable[str], plain: Iterable[str] = ()) -> list[str]:
    names = {key for key in with_points if not (has_sessions(key) or is_files(key))}
    return sorted(names.union(key for key in plain if not key.endswith(DAMAGED)))


class _Added(TypedDict, total=False):
    size: int  # of the store with its search, which is about what a rebuild makes of the base
    began: float  # the times of the first increment and of the last
    ended: float
    state: str  # of the last point
    archived: int  # the messages that had been moved into archives
    known: Known
    # Only the table of Hermes' own files has these.
    excluded: list[str]  # the operator's patterns, by which it was cleared
    withheld: list[str]  # the paths that they have taken out of it
    is_of_lost_home: bool  # the home has been deleted since, and its files are not back


class StagedStore(_Added):
    folder: str  # below STORES. It has the BASE, and the increments in a folder for each hour.
    sha256: str  # of the base
    follows: str  # the checksum of the snapshot that the base was made from
    since: float  # the time of that snapshot
    until: float  # the last time at which the store is known to have had just these rows
    last: int  # the number of the last increment
    counts: dict[str, int]
    mode: int


class _Dated(TypedDict, total=False):
    at: float  # when the live file last had these rows. Without it, the time of the files counts.


class StagedDatabase(_Dated):
    sha256: str
    stamp: str  # changes whenever the live file does
    mode: int


class _Beyond(TypedDict, total=False):
    whole_after: dict[str, str]  # the last point of each store, as FOLDER:LAST, when the rest of the home was copied
    followed: dict[str, str]  # the links and the memory provider's paths that were followed, and where they led
    relinked: dict[str, str]  # links that lead to another name in the copy, by a way that holds only on that host
    left_out: list[str]  # what else a user might miss
    archives: list[str]  # those of the host, as they were when all had been sent
    omitted: dict[str, list[str]]  # programs, caches and exclusions


class PackingList(_Beyond):
    """What a copy of the databases holds. The keys are paths within the home."""

    format: int
    stores: dict[str, StagedStore]  # all that have points: session stores, other databases, and tables of files
    databases: dict[str, StagedDatabase]  # plain copies, of those that have no point or have changed since their last
    problems: list[str]  # what is missing from the files and the other databases, or older than they are
    links_out: list[str]  # symlinks whose targets are outside the home, and so not in the copy


class HostRecord(TypedDict):
    format: int
    repository: str


class Sent(HostRecord):
    """The last upload, as the host remembers it."""

    at: float
    files: str  # restic's id of the last copy of the files
    files_at: float
    digest: str  # of what the copy of the databases held
    stores: dict[str, float]  # each store's `until`
    waiting: list[str]  # the session stores that had no snapshot to send
    waiting_since: float


class _AfterALoss(TypedDict, total=False):
    replaces_a_home: bool  # when it began, this machine had sent copies of another store from the same path


class OwnSeries(HostRecord, _AfterALoss):
    """The series that a home sends to. No other home ever sends to it."""

    id: str
    machine: str
    until: float  # no copy that this home has sent or begun has a higher order
    continues: dict[str, float]  # the series that it follows on, each with the order of the last copy that counts


class Upkeep(HostRecord):
    """What the job found when it last tried to remove old copies."""

    at: float
    due: str  # why maintenance is due; empty if it is not
