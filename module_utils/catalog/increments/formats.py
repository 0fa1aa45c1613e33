"""The stored formats of increments. docs/reference/formats.md describes them."""

from typing import Optional, TypedDict

from ..past.formats import Landmarks

FORMAT = 2


class _SinceFormat2(TypedDict, total=False):
    since: float  # the last time at which the store was seen without these changes
    held: dict[str, float]  # the damaged tables, of which it has only new rows, each with when it was last sound


class IncrementHeader(_SinceFormat2):
    """The first line of an increment."""

    format: int
    number: int
    taken_at: float
    snapshot: str  # the start of the checksum of the snapshot that the chain begins at
    counts: dict[str, int]
    sequences: dict[str, int]
    state: str


class _OnlyInFormat1(TypedDict, total=False):
    before_alterations: list[int]
    went_back: bool


class _Optional(_OnlyInFormat1, total=False):
    generation: Optional[int]  # of the inode


class Head(_Optional):
    """A chain's chain.json: what the next increment needs to know. A restore can do without it."""

    format: int
    store: str
    snapshot_sha256: str
    owns_snapshot: bool
    started_at: float
    inode: int
    definitions: str
    landmarks: Landmarks
    last: int
    certain_until: float
    stamp: Optional[str]
    swept_at: float
    verified_at: float
    hashes_sha256: str
