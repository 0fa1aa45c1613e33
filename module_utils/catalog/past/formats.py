"""What backups record of a store's past and of their own soundness. docs/reference/formats.md has the fields."""

from typing import Optional, TypedDict

KNOWN_FORMAT = 1
VERDICTS_FORMAT = 1

# A lineage.Mark, as it comes back from JSON.
StoredMark = tuple[int, Optional[int], Optional[float], Optional[int]]


class Message(TypedDict):
    id: int
    at: float


SampledRow = tuple[str, int, int]  # its table, its rowid and a checksum


class Sample(TypedDict):
    rows: list[SampledRow]
    counters: dict[str, int]
    commits: int  # the file header's count of changes


class _Remembered(TypedDict, total=False):
    sample: Sample  # of a database that has no messages
    earlier: list[StoredMark]  # a few from every stage of the store's life, which outlast pruning


class Landmarks(_Remembered):
    identity: Optional[str]
    highest_id: Optional[int]
    marks: list[StoredMark]  # the highest id first


class _Lost(TypedDict, total=False):
    marks: list[StoredMark]  # some of those messages; the setback is over when they are back
    rows: list[SampledRow]  # the same for a database without messages
    files: list[str]  # for Hermes' own files: what to restore
    traces: list[str]  # and checksums of the lines or the jobs that were lost
    sha256: Optional[str]  # 0.2.0 knew a snapshot by this, and gave its path of that time


class Setback(_Lost):
    """What the store lost, possibly on purpose, and the copy that still has them."""

    kind: str
    evidence: str
    copy: str


class Doubt(TypedDict):
    """Rows of a backup that may not be what Hermes stored."""

    kind: str
    table: str  # empty if it may be any
    after: int  # the last increment that it does not concern; -1 if it concerns the snapshot too
    until: Optional[int]  # the last one whose changes are suspect, if a check has passed since
    since: float  # the time of the last point that it does not concern
    rows: dict[str, str]  # for altered messages: each id, with a checksum of what the message has become


class Known(TypedDict):
    """What has been learnt about a snapshot or a chain since it was written."""

    format: int
    passed: int  # a full check has passed after this increment
    passed_at: float
    doubts: list[Doubt]
    setbacks: list[Setback]


class Verdicts(TypedDict):
    """What the checks of the store itself have found, and when."""

    format: int
    store: str
    passed_at: Optional[float]  # when the last full check without a finding began
    first_seen: dict[str, float]  # each fault since
