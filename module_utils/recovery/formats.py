"""The journal's format (see docs/reference/formats.md). A journal also holds the fields of its operation's request."""

from typing import Optional, TypedDict

from ..catalog.snapshots.formats import Position
from ..hermes.formats import StoredServices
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
