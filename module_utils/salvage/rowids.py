"""Sets and ranges of rowids, small enough for tables of many millions of rows."""

from __future__ import annotations

from collections.abc import Iterable

Span = tuple[int, int]  # both ends included


class RowidSet:
    def __init__(self) -> None:
        self._words: dict[int, int] = {}

    def add(self, rowid: int) -> None:
        self._words[rowid >> 8] = self._words.get(rowid >> 8, 0) | 1 << (rowid & 255)

    def __contains__(self, rowid: int) -> bool:
        return bool(self._words.get(rowid >> 8, 0) >> (rowid & 255) & 1)


def subtract(spans: Iterable[Span], taken: Iterable[Span]) -> list[Span]:
    """What is left of some spans without the others, in order and without overlap."""
    left = []
    cuts = iter(_joined(taken))
    cut = next(cuts, None)
    for low, high in _joined(spans):
        while cut and cut[0] <= high:
            if cut[0] > low:
                left.append((low, cut[0] - 1))
            low = max(low, cut[1] + 1)
            if cut[1] > high:
                break
            cut = next(cuts, None)
        if low <= high:
            left.append((low, high))
    return left


def within(spans: Iterable[Span], rowid: int) -> bool:
    return any(low <= rowid <= high for low, high in spans)


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for low, high in sorted(spans):
        if joined and low <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        elif low <= high:
            joined.append((low, high))
    return joined
