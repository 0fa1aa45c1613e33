"""The stored formats of the jobs' configuration and state."""

from typing import TYPE_CHECKING, Optional, TypedDict

from ..alerts.formats import Queued
from ..catalog.past.formats import Landmarks

if TYPE_CHECKING:
    from ..next_step import Step
else:
    Step = dict  # Python 3.9 cannot evaluate its annotations, which checking a stored file would need

# How far a log file has been read, and a digest that identifies it. Rotation changes names, and inodes are reused.
Cursor = tuple[int, str]


class ConfigFields(TypedDict):
    """The config fields that must be present, because no default may stand in for them."""

    home: str
    user: str
    host: str
    every: dict[str, int]
    profiles: list[str]
    channels: list[dict[str, str]]
    snapshot_at: int
    snapshot_keep: int
    snapshot_max_size: str


class JobRecord(TypedDict, total=False):
    started: float
    finished: float
    succeeded: float
    seconds: float
    failures: int
    error: Optional[str]
    steps: list[Step]  # those that help against the error
    no_store: bool


class FailedChain(TypedDict):
    """The last time that a chain of increments could not be begun."""

    at: float
    inode: Optional[int]


class LastPass(TypedDict):
    """The last full check, if it passed."""

    digest: str  # of the database's files, and of the times of these others
    programs: list[str]


class _Begun(TypedDict):
    first_seen: float
    jobs: dict[str, JobRecord]


class _OfDatabase(_Begun, total=False):
    incidents_seen: tuple[float, int]  # when they were last looked through, and the highest sequence number then
    had_store: bool
    checked_at: float
    checked_file: Optional[list[int]]
    last_pass: LastPass
    put_off: bool
    mended_at: float  # when its last fault was seen to be over
    highest_id: int
    highest_id_at: float
    landmarks: Landmarks
    looked_at: tuple[str, int]  # the last point and the inode of the store, when those were noted
    setbacks: list[str]
    no_chain: FailedChain
    left_out: list[str]  # what its backups lack, as far as that has been told; for the store, those off the host
    heal_tried_at: float
    locked_since: float


class Notes(_OfDatabase, total=False):
    """The saved state of one profile, with that of its session store."""

    kept_as: str  # the name of its backups' folder, which a rename does not change
    logs: dict[str, list[Cursor]]
    has_old_log_lines: bool  # the unread lines are about a fault that has been healed
    artefacts: list[str]
    databases: list[str]  # those that get only a check. Earlier releases listed all the others here.
    others: dict[str, _OfDatabase]  # its other protected databases, and its files


class _Seen(TypedDict):
    severity: str
    headline: str
    evidence: list[str]
    command: str
    probe_after: Optional[float]
    profile: str


class StoredSign(_Seen, total=False):
    faults: Optional[dict[str, str]]
    operation: Optional[str]
    steps: list[Step]  # they follow the first line of evidence
    unseen_since: float  # when a check first failed to find this warning again


class LastAlert(TypedDict, total=False):
    severity: str
    headline: str
    profile: str
    at: float
    faults: list[str]


class Healing(TypedDict, total=False):
    """What the heal job has made of a problem."""

    held_until: float  # no alert is sent before this time
    looked_at: list[str]  # the file and the signs that its last full probe answered
    again_at: float
    waits_for_holders: bool
    remarks: list[str]  # why it was not healed, and what a recovery would lose
    on_host: list[str]  # the same for `statedb status`, without the steps that are for the workstation


class Covered(TypedDict, total=False):
    """That the alert of another problem has stood for this one."""

    signs: list[str]
    until: float  # when that one ended


class _Open(TypedDict):
    topic: str
    since: float
    signs: dict[str, StoredSign]


class Problem(_Open, total=False):
    told: LastAlert
    healing: Healing
    explained: Covered


class State(TypedDict, total=False):
    format: int
    serial: int
    profiles: dict[str, Notes]
    problems: dict[str, Problem]
    outbox: list[Queued]
    watched_at: float
    journal_cursor: Optional[str]
    last_tick: float
    awake_since: float
    heartbeat_failure: Optional[str]
    lost: str
    advised: list[str]  # the advisories that are told only once, and have been
