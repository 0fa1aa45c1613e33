"""What the catalog tells salvage about a copy that it offers as a source."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Optional, TypedDict

# The kinds of copy, beside those of snapshots.
INCREMENTS, OFFSITE = "increments", "offsite"


class Origin(TypedDict):
    """What is known, without opening it, about a copy that was taken of this same store."""

    highest_id: int  # the highest message id, or 0 if unknown
    has_search: bool  # False only for a lean snapshot of ours
    is_spare: bool  # a later snapshot has all of its rows that were not deleted


class Made(NamedTuple):
    """A file that was made in scratch space, for a source that is no single file."""

    path: str
    notes: list[str]
    certain_until: float | None = None  # when the store is last known to have had just these rows


Origins = Mapping[str, Origin]
# Takes a source's name and a scratch folder. Returns None for an ordinary file.
Maker = Callable[[str, str], Optional[Made]]


def no_maker(name: str, scratch: str) -> None:
    return None
