"""What the catalog tells salvage about a copy that it offers as a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from .past.formats import Doubt

# The kinds of copy, beside those of snapshots.
INCREMENTS, OFFSITE = "increments", "offsite"


class _Doubted(TypedDict, total=False):
    altered: list[Doubt]  # they hold for any file in which the message has that checksum


class Origin(_Doubted):
    """What is known, without opening it, about a copy that was taken of this same store."""

    highest_id: int  # the highest message id, or 0 if unknown
    has_search: bool  # False only for a lean snapshot of ours
    is_spare: bool  # a later snapshot has all of its rows that were not deleted


class Unpacked(NamedTuple):
    path: str
    notes: list[str]
    certain_until: float | None = None  # when the store is last known to have had just these rows


Origins = Mapping[str, Origin]
