"""What the leaves of a tree say about ids that only ever count up, however old each leaf is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...sqlitefile.leaves import Leaf
from ...sqlitefile.pages import PageFile
from ...sqlitefile.survey import HIGHEST, LOWEST, Tree
from . import rowids
from .rowids import Span


class OrderedIds(NamedTuple):
    listed: list[Span]
    # A leaf that holds a higher id was written after the lower one was given out. If it lacks one between its own
    # first and last, that row was deleted. A gap between two leaves proves nothing: the first may be stale.
    deleted: list[Span]
    holes: list[Span]  # where nothing is known

    @property
    def is_whole(self) -> bool:
        return not self.holes

    def lacks(self, rowid: int) -> bool:
        return not (rowids.within(self.listed, rowid) or rowids.within(self.holes, rowid))

    def denies(self, rowid: int) -> bool:
        """Whether it lacks this id, although it has a later one."""
        return rowid < rowids.highest_of(self.listed) and self.lacks(rowid)


UNKNOWN = OrderedIds([], [], [(LOWEST, HIGHEST)])


def of_tree(pages: PageFile, tree: Tree) -> OrderedIds:
    found = of_leaves(pages, tree.leaves)._replace(holes=rowids.joined(tree.holes))
    # Nothing is ever added before the first leaf.
    if found.listed and not rowids.within(found.holes, LOWEST) and tree.leaves[0].sound:
        found = found._replace(deleted=rowids.joined([(LOWEST, found.listed[0][0] - 1), *found.deleted]))
    return found


def of_leaves(pages: PageFile, leaves: Iterable[Leaf]) -> OrderedIds:
    listed: list[Span] = []
    deleted: list[Span] = []
    for leaf in leaves:
        node = pages.node(leaf.page) if leaf.sound else None
        ids = [cell.rowid for cell in node.cells] if node else []
        if ids and ids == sorted(ids):
            held = rowids.runs(ids)
            listed += held
            deleted += rowids.subtract([(ids[0], ids[-1])], held)
    return OrderedIds(rowids.joined(listed), rowids.joined(deleted), UNKNOWN.holes)
