"""Examines several databases in one worker, whose start takes longer than the check of a small database."""

from __future__ import annotations

from collections.abc import Sequence

from ..catalog.past.losses import HEADLINES, History
from . import probe


def sizes_if_sound(databases: Sequence[tuple[str, History | None]], depth: str) -> list[int | None]:
    """Gives None for each one of which a probe would have anything to say."""
    sizes = []
    for path, history in databases:
        seen = probe.examine(path, depth, history)
        has_news = seen["findings"] or any(each["check"] in HEADLINES for each in seen["advisories"])
        sizes.append(None if has_news else seen["size"])
    return sizes
