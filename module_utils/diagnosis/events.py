"""What else happened on the host while the damage came."""

from __future__ import annotations

from ..hermes.store import Store
from .formats import Event


def around(store: Store, since: float | None, until: float | None) -> tuple[list[Event], list[str]]:
    """Returns the events in and near the window, oldest first, and the sources that could not be read."""
    return [], []
