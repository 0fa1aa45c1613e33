"""Infers the likely causes from what was seen."""

from __future__ import annotations

from collections.abc import Sequence

from ..findings import Advisory
from .formats import Cause, Suspect


def likely(cause: Cause, advisories: Sequence[Advisory]) -> list[Suspect]:
    return []


def repeats(cause: Cause, earlier: Sequence[Cause]) -> list[str]:
    return []
