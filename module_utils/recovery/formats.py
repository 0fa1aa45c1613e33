"""The journal's format (see docs/reference/formats.md). A journal also holds the fields of its operation's request."""

from typing import Optional, TypedDict

from ..catalog.snapshots.formats import Position
from ..hermes.formats import Release, StoredServices
from ..next_step import WordedStep
from .operations.request import ImportedTurns


class BegunStep(TypedDict):
    step: str
    at: str


class EarlySign(TypedDict):
    at: float
    kind: str
    what: str


class FailedWrites(TypedDict):
    count: int
    first_at: float
    last_at: float


class CommandRun(TypedDict):
    name: str  # upgrade or downgrade
    log: str  # the file in the incident's folder that has its output
    status: Optional[int]  # None while it runs, and if it was ended at its time limit
    seconds: float
    process: list[int]  # its pid, and when that began


class UpgradeFacts(TypedDict, total=False):
    origin: str  # the incident that made the pin
    pin: str
    python: str
    before: Release
    after: Release
    has_store: bool
    in_use: list[str]  # the folders of the profiles whose store was open
    pruning: list[str]  # and of those that were set to delete old conversations
    follows_another: bool
    command_sha256: str  # of the upgrade command
    commands: list[CommandRun]
    also_started: StoredServices  # by the last command
    changed_files: dict[str, dict[str, Optional[str]]]  # by profile: what the upgrade has made of each pinned file
    messages: int
    is_unchanged: bool
    has_failed: bool
    failure: str
    failed_at: str
    code: str
    is_put_back: bool
    installed: Optional[Release]
    is_left_stopped: bool
    stands: bool  # going back would undo it
    notes: list[str]


class JournalFields(TypedDict, total=False):
    format: int
    id: str
    sequence: int  # 0.1.0 and 0.2.0 wrote none
    position: Position  # of the first backup after it
    store: str
    database: str  # its path within the profile, unless it is the session store
    session_store: str  # which then tells the profile
    run: str
    files: list[str]  # for Hermes' own files: those that were replaced
    state: str
    steps: list[BegunStep]
    verdict: str
    findings: list[object]
    takes_writes: Optional[bool]
    operation: str
    operator: str
    unattended: bool
    is_sound: bool
    second_try: bool
    diagnosis: object  # a Cause. It is checked apart, so that a bad one cannot stop a recovery.
    prelude: list[EarlySign]
    failed_writes: Optional[FailedWrites]
    mended: list[str]
    snapshot: str
    old_file: Optional[tuple[int, int]]
    python: str
    services: StoredServices
    start_failed: bool
    may_yet_exit: list[list[int]]
    unsaved_views: bool
    retired: list[str]
    more_deleted: list[str]
    downtime_seconds: float
    offline_seconds: float
    outcome: str
    message: str
    code: Optional[str]
    cause: str
    next_steps: list[WordedStep]
    installed: bool
    imported_turns: ImportedTurns
    upgrade: UpgradeFacts
    kept_from: float  # retention counts from here, if the steps' times cannot be right
    ahead_at: float  # or from here, for as long as they lie in the future
    due_at: Optional[float]  # when a job first found it old enough to go
    expired: bool  # only the journal and the report are left
    told: bool  # that it must stay


class Begun(TypedDict):
    """Every journal has these from its first write."""

    store: str
    state: str
    steps: list[BegunStep]
    verdict: str
