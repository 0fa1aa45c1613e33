"""The history that manifests and the watchdog's state file keep. docs/reference/formats.md has the fields."""

from typing import Optional, TypedDict

# A lineage.Mark, as it comes back from JSON.
StoredMark = tuple[int, Optional[int], Optional[float], Optional[int]]


class Message(TypedDict):
    id: int
    at: float


class Landmarks(TypedDict):
    identity: Optional[str]
    highest_id: Optional[int]
    marks: list[StoredMark]  # the highest id first


class Setback(TypedDict):
    """Messages that the store lost, possibly on purpose, and the copy that still has them."""

    kind: str
    evidence: str
    copy: str
    sha256: Optional[str]  # set only if the copy is a statedb snapshot
