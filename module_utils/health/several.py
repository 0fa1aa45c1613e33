"""Examines several databases in one worker, whose start takes longer than the check of a small database."""

from __future__ import annotations

from collections.abc import Sequence

from ..catalog.past.losses import HEADLINES, History
from ..host import capture
from . import probe

_GLANCE = 0.3  # its own probe waits for a lock


def sizes_if_sound(databases: Sequence[tuple[str, History | None]], depth: str) -> list[int | None]:
    """Gives None for each one of which a probe would have anything to say."""
    return [_size_if_sound(path, history, depth) for path, history in databases]


def _size_if_sound(path: str, history: History | None, depth: str) -> int | None:
    if capture.keeps_readers_out(path, _GLANCE):
        return None
    seen = probe.examine(path, depth, history)
    has_news = seen["findings"] or any(each["check"] in HEADLINES for each in seen["advisories"])
    return None if has_news else seen["size"]
