"""Sets and ranges of rowids, small enough for tables of many millions of rows, and those that a tree's leaves show."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...sqlitefile.leaves import Leaf
from ...sqlitefile.pages import PageFile
from ...sqlitefile.survey import HIGHEST, LOWEST, Tree

Span = tuple[int, int]  # both ends included


class RowidSet:
    def __init__(self, rowids: Iterable[int] = ()) -> None:
        self._words: dict[int, int] = {}
        for rowid in rowids:
            self.add(rowid)

    def add(self, rowid: int) -> None:
        self._words[rowid >> 8] = self._words.get(rowid >> 8, 0) | 1 << (rowid & 255)

    def __bool__(self) -> bool:
        return bool(self._words)

    def __contains__(self, rowid: int) -> bool:
        return bool(self._words.get(rowid >> 8, 0) >> (rowid & 255) & 1)

    def spans(self) -> list[Span]:
        words = sorted(self._words.items())
        return runs(high << 8 | bit for high, word in words for bit in range(word.bit_length()) if word >> bit & 1)


def subtract(spans: Iterable[Span], taken: Iterable[Span]) -> list[Span]:
    """Returns the parts of `spans` that are not in `taken`, sorted and without overlap."""
    left = []
    cuts = iter(joined(taken))
    cut = next(cuts, None)
    for low, high in joined(spans):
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


def within(spans: Sequence[Span], rowid: int) -> bool:
    """`spans` must be sorted and must not overlap, as `joined` and `subtract` return them."""
    after = bisect_left(spans, (rowid + 1,))
    return after > 0 and rowid <= spans[after - 1][1]


def joined(spans: Iterable[Span]) -> list[Span]:
    apart: list[Span] = []
    for low, high in sorted(spans):
        if apart and low <= apart[-1][1] + 1:
            apart[-1] = apart[-1][0], max(high, apart[-1][1])
        elif low <= high:
            apart.append((low, high))
    return apart


def runs(rowids: Iterable[int]) -> list[Span]:
    """Returns a set of rowids as spans. That takes little memory if they come mostly in order."""
    found: list[Span] = []
    for rowid in rowids:
        if found and rowid == found[-1][1] + 1:
            found[-1] = found[-1][0], rowid
        else:
            found.append((rowid, rowid))
    return joined(found)


def highest_of(spans: Sequence[Span]) -> int:
    return spans[-1][1] if spans else 0


class OrderedIds(NamedTuple):
    """What the leaves of a tree say about ids that only ever count up, however old each leaf is."""

    listed: list[Span]
    # A leaf that holds a higher id was written after the lower one was given out. If it lacks one between its own
    # first and last, that row was deleted. A gap between two leaves proves nothing: the first may be stale.
    deleted: list[Span]
    holes: list[Span]  # where nothing is known

    @property
    def is_whole(self) -> bool:
        return not self.holes

    def lacks(self, rowid: int) -> bool:
        return not (within(self.listed, rowid) or within(self.holes, rowid))

    def denies(self, rowid: int) -> bool:
        """Whether it lacks this id, although it has a later one."""
        return rowid < highest_of(self.listed) and self.lacks(rowid)


UNKNOWN_IDS = OrderedIds([], [], [(LOWEST, HIGHEST)])


def of_tree(pages: PageFile, tree: Tree) -> OrderedIds:
    found = of_leaves(pages, tree.leaves)._replace(holes=joined(tree.holes))
    # Nothing is ever added before the first leaf.
    if found.listed and not within(found.holes, LOWEST) and tree.leaves[0].sound:
        found = found._replace(deleted=joined([(LOWEST, found.listed[0][0] - 1), *found.deleted]))
    return found


def of_leaves(pages: PageFile, leaves: Iterable[Leaf]) -> OrderedIds:
    listed: list[Span] = []
    deleted: list[Span] = []
    for leaf in leaves:
        node = pages.node(leaf.page) if leaf.sound else None
        ids = [cell.rowid for cell in node.cells] if node else []
        if ids and ids == sorted(ids):
            held = runs(ids)
            listed += held
            deleted += subtract([(ids[0], ids[-1])], held)
    return OrderedIds(joined(listed), joined(deleted), UNKNOWN_IDS.holes)
