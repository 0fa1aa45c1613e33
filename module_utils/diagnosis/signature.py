"""Names the pattern of a store's damage, from a copy of its files."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..findings import Finding
from .formats import UNKNOWN, Damage


def of_copy(
    copy: str, found: Sequence[Finding], unread: int = 0, earlier: Callable[[], str | None] = lambda: None
) -> Damage:
    """Only reads, and needs no SQLite."""
    return {"signature": UNKNOWN, "foreign_kind": None, "pages": [], "seen": []}
