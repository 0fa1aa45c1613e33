"""A file that may serve as a source, and the ranking of such files by age."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...catalog.past import landmarks
from ...catalog.past.formats import Landmarks
from ...catalog.past.history import highest_id
from ...catalog.past.lineage import SAME_LINE
from ...catalog.sources import Origin
from ..formats import SourceEntry
from ..read.source import Source
from .lineage import Lineage


@dataclass(eq=False)
class Candidate:
    name: str
    named: bool  # named by the operator, so all its rows are wanted; a copy that was found only fills holes
    label: str
    origin: Origin | None = None  # set if the copy is known to be of this same store
    source: Source | None = None
    lineage: Lineage | None = None
    messages: int | None = None
    newest_message_at: float | None = None
    certain_until: float | None = None
    landmarks: Landmarks | None = None
    is_whole: bool = False  # its messages table is intact
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    path: str = ""
    fingerprint: tuple[int, int, int] | None = None

    @property
    def is_spare(self) -> bool:
        return bool(self.origin and self.origin["is_spare"]) and not self.named

    def as_dict(self, rows_used: int) -> SourceEntry:
        source = self.source
        return {
            "path": self.label,
            "relation": self.lineage.relation if self.lineage else None,
            "messages": self.messages,
            "newest_message_at": self.newest_message_at,
            "problem": self.problem,
            "notes": [*self.notes, *(source.notes + source.doubts if source else ())],
            "rows_used": rows_used,
        }


def ranked(candidates: list[Candidate], reopen: Callable[[Candidate], Source | None]) -> list[Candidate]:
    """Sort the latest first. Within one lineage the content decides, since a clock can be wrong and the newest
    conversation can be deleted. Between lineages, only the time of the newest message is left to go by."""
    order: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (each.newest_message_at or 0, each.messages or 0), reverse=True):
        place = next((at for at, other in enumerate(order) if _follows(each, other, reopen)), len(order))
        order.insert(place, each)
    return order


def _follows(one: Candidate, other: Candidate, reopen: Callable[[Candidate], Source | None]) -> bool:
    if not (one.landmarks and other.landmarks and other.landmarks["highest_id"]):
        return False
    gain = highest_id(one.landmarks) - highest_id(other.landmarks)
    # If no id was used between the two copies, the one with fewer messages is later: some were deleted.
    has_deleted = not gain and one.is_whole and (one.messages or 0) < (other.messages or 0)
    source = reopen(one) if gain > 0 or has_deleted else None
    if not source:
        return False
    relation = landmarks.relate(landmarks.look(source.database, [other.landmarks]), other.landmarks)
    return relation.kind == SAME_LINE and bool(relation.fork or has_deleted)
