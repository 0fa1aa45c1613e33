"""Looks at well-formed pages that contradict each other: is one in the wrong place, or from an earlier time?"""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

from ..hermes import search
from ..sqlitefile.btree import TABLE_LEAF, Node, u32
from ..sqlitefile.database import Database
from ..sqlitefile.leaves import Leaf
from ..sqlitefile.pages import PageFile
from ..sqlitefile.survey import FREELIST, HIGHEST, LOWEST, Survey, Tree
from . import byte_signs
from .byte_signs import Clue
from .formats import MISPLACED_PAGE, STALE_PAGE, UNKNOWN

_MOST_PLACES = 32
_MOST_STRAYS = 256
_START = 32  # bytes that tell most pages apart
_EXCHANGED = "has changed places with another page"


class Misfit(NamedTuple):
    """Where a tree points to a page that does not fit."""

    page: int
    tree: Tree
    span: tuple[int, int]


class Contradictions(Survey):
    """A survey that also notes what each misfit's place calls for."""

    def __init__(self, database: Database, faulty: Container[str | None]) -> None:
        super().__init__(database.pages)
        schema = database.schema
        # Most pages belong to search. Where the probe has found those sound, it is enough to know whose they are.
        self._sound = {name for name in schema.tables if search.is_search(name, schema) and name not in faulty}
        self._database, self._places = database, list[Misfit]()
        self._fitting_leaves = 0
        database.survey_with(database.schema, by=self)

    def visit(self, tree: Tree, number: int, span: tuple[int, int], around: tuple[int, int], depth: int) -> None:
        if tree.name in self._sound and self.pages.page(number)[0] == TABLE_LEAF:
            self.claim(number)
            return
        faults, places, leaves = len(self.faults), len(self._places), self._fitting_leaves
        super().visit(tree, number, span, around, depth)
        if len(self.faults) > faults and (self.faults[faults].page == number or leaves == self._fitting_leaves):
            # If none of its children fit, the parent is the misfit.
            self._places[places:] = [Misfit(number, tree, span)]
            del self._places[_MOST_PLACES:]

    def add_rows(self, tree: Tree, node: Node, leaf: Leaf, span: tuple[int, int]) -> None:
        super().add_rows(tree, node, leaf, span)
        self._fitting_leaves += node.is_leaf

    def signs(self) -> list[Clue]:
        """The most definite explanation that there is."""
        moved = {sign.page: sign for sign in (*self._copied(), *self._exchanged())}
        # Among many stale pages, some look moved by chance.
        if moved and 2 * len(moved) >= len({each.page for each in self._places} | self._others):
            return list(moved.values())
        return list(self._bent()) or list(self._outdated())

    def signs_from(self, earlier: PageFile) -> Iterator[Clue]:
        """Looks for each misfit among the pages of a state that was sound."""
        misfits = [each.page for each in self._places if not self.is_node(each.page) and not self._stray_for(each)]
        for page, twin in _twins(self.pages, [*misfits, *islice(self._others, _MOST_PLACES)], earlier):
            if twin == page and page in misfits:
                yield Clue(STALE_PAGE, page, "is as it was at the last sound point, unlike the pages around it")
            elif twin != page and len(self._places) + len(self._others) <= 2:
                yield Clue(MISPLACED_PAGE, page, f"holds what page {twin} held at the last sound point")

    @cached_property
    def _others(self) -> set[int]:
        """The faulty pages of overflow chains and of the freelist."""
        return {each.page for each in self.faults if each.owner == FREELIST or each.reason == "broken overflow chain"}

    @cached_property
    def _strays(self) -> list[Node]:
        return [node for node in islice(self.pages.nodes(self.unclaimed()), _MOST_STRAYS) if node.sound]

    @cached_property
    def _cut_off(self) -> list[Node]:
        """The strays that no other stray points to."""
        children = {page for node in self._strays for page in _children(node)}
        return [node for node in self._strays if node.number not in children]

    @cached_property
    def _surplus(self) -> dict[str, int]:
        """For each index without holes, of a table without any: how many more entries it has than there are rows."""
        pairs = (
            (self.trees[table.name], self.trees[index.name])
            for table in self._database.schema.tables.values()
            for index in table.indexes
            if not index.partial
        )
        counts = {tree.name: tree.cell_count - own.cell_count for own, tree in pairs if not (own.holes or tree.holes)}
        return {name: count for name, count in counts.items() if count}

    def _exchanged(self) -> Iterator[Clue]:
        for one, other in combinations(self._places, 2):
            if one.page != other.page and self._fits(one.page, other) and self._fits(other.page, one):
                yield from (Clue(MISPLACED_PAGE, each.page, _EXCHANGED) for each in (one, other))
        # An overflow page or a page of the freelist shows no owner, so only one half of the exchange can be tried.
        for place in (each for each in self._places if u32(self.pages.page(each.page), 0) <= self.pages.count):
            for page in (each for each in islice(self._others, _MOST_PLACES) if self._fits(each, place)):
                if not self.is_node(page):
                    yield from (Clue(MISPLACED_PAGE, each, _EXCHANGED) for each in (place.page, page))
        misfits = self.pages.nodes(each.page for each in self._places if not self.is_node(each.page))
        for node in (each for each in (*self._strays, *misfits) if each.sound and each.number in _children(each)):
            yield Clue(MISPLACED_PAGE, node.number, "has changed places with its own child")
        if len(self._surplus) == 2 and not sum(self._surplus.values()) and not self.faults:
            yield Clue(MISPLACED_PAGE, -1, f"{' and '.join(self._surplus)} have some of each other's entries.")

    def _copied(self) -> Iterator[Clue]:
        suspects = [*(each.page for each in self._places), *islice(self._others, _MOST_PLACES)]
        # SQLite leaves copies of its own on free pages.
        for page, twin in _twins(self.pages, [each for each in suspects if each not in self.free], self.pages):
            if twin != page and self.owner(twin) not in (None, FREELIST):
                yield Clue(MISPLACED_PAGE, page, f"is an exact copy of page {twin}")

    def _bent(self) -> Iterator[Clue]:
        """A pointer leads astray, and the page that it should lead to is still there."""
        what = "does not fit the pointer that leads to it, and a page that would fit is cut off"
        if len(self._cut_off) != 1 or len(self._places) > 1:
            return
        (stray,) = self._cut_off
        for place in self._places:
            if self._fits(stray.number, place) and place.page not in self.free:
                is_child = place.span != (LOWEST, HIGHEST)
                is_flipped = is_child and byte_signs.is_one_bit(stray.number ^ place.page) and not self._others
                cut_off = byte_signs.flipped(stray.number)._replace(what="is cut off by one wrong bit in its pointer")
                yield cut_off if is_flipped else Clue(UNKNOWN, place.page, what)
        yield from (Clue(UNKNOWN, page, what) for page in _children(stray) if self.is_node(page))

    def _outdated(self) -> Iterator[Clue]:
        """Each of these takes two pages that were right at different times."""
        shared = {each.page for each in self.faults if each.reason == "used twice"}
        for name, count in self._surplus.items() if not shared else ():
            more = "more" if count > 0 else "fewer"
            yield Clue(STALE_PAGE, -1, f"The pages of {name} are well formed, but list {more} rows than its table has.")
        if not self.faults and self._database.schema_intact:
            yield from (Clue(STALE_PAGE, each.number, "is well formed, but in no tree") for each in self._cut_off)
        misfits = [each for each in self._places if not self.is_node(each.page) and self._is_well_formed(each.page)]
        for place in misfits:
            node = self.pages.node(place.page)
            if place.page in self.free:
                yield Clue(STALE_PAGE, place.page, "is listed as free, though a tree still points to it")
            elif node and node.is_leaf and node.is_table and self._overlaps(node, place):
                yield Clue(STALE_PAGE, place.page, "still has rows that have since moved to its neighbour")
            elif len(misfits) > 1 or (len(self._cut_off) > 1 and self._stray_for(place)):
                yield Clue(STALE_PAGE, place.page, "is well formed, but does not fit the page that points to it")

    def _is_well_formed(self, page: int) -> bool:
        node, data = self.pages.node(page), self.pages.page(page)
        return node.sound if node else any(data[:12]) and u32(data, 0) <= self.pages.count

    def _overlaps(self, node: Node, place: Misfit) -> bool:
        inside = any(place.span[0] <= cell.rowid <= place.span[1] for cell in node.cells)
        return inside and place.tree.is_table and self.holds_own_records(place.tree, node)

    def _stray_for(self, place: Misfit) -> int:
        return next((each.number for each in self._strays if self._fits(each.number, place)), 0)

    def _fits(self, page: int, place: Misfit) -> bool:
        """Whether the page would be right in that place, to judge by itself and its first leaf."""
        node = self.pages.node(page)
        if not node or not node.sound or node.is_table != place.tree.is_table:
            return False
        if node.is_table and not all(place.span[0] <= cell.rowid <= place.span[1] for cell in node.cells):
            return False
        leaf = self._database.edge(page, last=False) or node
        is_root = place.span == (LOWEST, HIGHEST)
        return bool(node.cells or is_root) and self.holds_own_records(place.tree, leaf)


def _children(node: Node) -> list[int]:
    return [] if node.is_leaf else [*(cell.child for cell in node.cells), node.right]


def _twins(pages: PageFile, suspects: list[int], among: PageFile) -> Iterator[tuple[int, int]]:
    """Yields each suspect with each page that has the same bytes. Pages that are all but empty prove nothing."""
    contents = [(page, data) for page in suspects if len(data := pages.page(page)) - data.count(0) > _START // 2]
    starts = {data[:_START] for _, data in contents}
    for number in range(1, among.count + 1) if contents else ():
        data = among.page(number)
        if data[:_START] in starts:
            yield from ((page, number) for page, ours in contents if ours == data)
