"""Walks the trees and the freelist: which page belongs to what, and where the structure breaks."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import progress
from .btree import TABLE_INTERIOR, Cell, Node, u32
from .leaves import Leaf, Leaves, PageSet
from .pages import PageFile
from .record import MalformedRecord, storage_types
from .sectors import before_marks

LOWEST, HIGHEST = -(2**63), 2**63 - 1
FREELIST = "freelist"

Fits = Callable[[tuple[type, ...]], bool]

_UNCLAIMED, _NODE, _OVERFLOW, _CONTESTED, _FREE = range(5)
MAX_DEPTH = 40
_MAX_NAMED = 1000


class Fault(NamedTuple):
    page: int
    owner: str
    reason: str


@dataclass
class Tree:
    name: str
    is_table: bool
    fits: Fits
    leaves: Leaves = field(default_factory=Leaves)
    cell_count: int = 0  # on those leaves
    holes: list[tuple[int, int]] = field(default_factory=list)  # inclusive rowid ranges that may lack rows
    unreadable: list[int] = field(default_factory=list)  # pages that the tree points to but that yield no row
    intact: bool = True  # no fault, overflow pages included


class Survey:
    """Call `walk` for each tree, then `finish`. A subclass can extend `visit` and `add_rows`."""

    def __init__(self, pages: PageFile) -> None:
        self.pages = pages
        self.trees: dict[str, Tree] = {}
        self.faults: list[Fault] = []
        self.free = PageSet(pages.count)
        self.freelist_sound = True
        self.with_bad_chains: set[int] = set()  # the nodes whose overflow pages are broken or shared
        self.strays: set[int] | None = None  # for a survey of some trees: the pages that none of all the trees has
        self._use = bytearray(pages.count + 1)
        # For a node, its tree's index in `_walked`. For an overflow page, the node whose row continues on it.
        self._holder = array("I", bytes(4 * (pages.count + 1)))
        self._walked: list[Tree] = []
        self._chains = array("I")  # node, first overflow page, bytes; flat, since there can be millions
        self._seen = 0

    def walk(self, name: str, root: int, is_table: bool, fits: Fits) -> Tree:
        tree = self.trees[name] = Tree(name, is_table, fits)
        self._walked.append(tree)
        self.visit(tree, root, (LOWEST, HIGHEST), (LOWEST, HIGHEST), 0)
        return tree

    def finish(self) -> None:
        """Claims overflow pages and the freelist last, so that a stray pointer cannot take a page from a tree."""
        chains, self._chains = self._chains, array("I")
        for at in range(0, len(chains), 3):
            node, first, length = chains[at : at + 3]
            if not self._claim_chain(node, first, length):
                self.with_bad_chains.add(node)
                culprit = self._chain(first, length)[0][-1:] or [first if 0 < first <= self.pages.count else node]
                self._fault(self._walked[self._holder[node]], culprit[0], "broken overflow chain")
        self._walk_freelist()

    def adopt(self, node: Node) -> None:
        """Claim the overflow pages of a leaf that no tree points to."""
        for cell in node.cells:
            if cell.overflow:
                chain, whole = self._chain(cell.overflow, cell.size - cell.local)
                if whole and all(self._use[page] in (_UNCLAIMED, _FREE) for page in chain):
                    self._claim_chain(node.number, cell.overflow, cell.size - cell.local)

    def unclaimed(self) -> Iterator[int]:
        """Pages that no tree, overflow chain or freelist accounts for."""
        last = min(self.pages.count, self.pages.claimed_count or self.pages.count)
        # Pages past the size in the header are leftovers, unless a tree uses some: then the header is wrong.
        if any(self._use[last + 1 :]):
            last = self.pages.count
        at = self._use.find(_UNCLAIMED, 1, last + 1)
        while at != -1:
            if not self.pages.is_bookkeeping(at):
                yield at
            at = self._use.find(_UNCLAIMED, at + 1, last + 1)

    def past_the_header(self) -> range:
        """The pages after the last one that the header counts. SQLite never reads them."""
        return range((self.pages.claimed_count or self.pages.count) + 1, self.pages.count + 1)

    def is_node(self, page: int) -> bool:
        return 0 < page < len(self._use) and self._use[page] == _NODE

    def is_in_a_tree(self, page: int) -> bool:
        return 0 < page < len(self._use) and self._use[page] not in (_UNCLAIMED, _FREE)

    def owner(self, page: int) -> str | None:
        """Returns the name of the tree that uses a page, or that points to it but cannot read it."""
        use = self._use[page] if page < len(self._use) else _UNCLAIMED
        if use == _UNCLAIMED:
            return next((tree.name for tree in self._walked if page in tree.unreadable[:_MAX_NAMED]), None)
        node = page if use == _NODE else self._holder[page]
        return FREELIST if use == _FREE else self._walked[self._holder[node]].name if self.is_node(node) else None

    def overflow_pages(self) -> Iterator[tuple[int, int]]:
        """Each overflow page, with the node whose row continues on it."""
        return ((page, self._holder[page]) for page, use in enumerate(self._use) if use == _OVERFLOW)

    def overflow_of(self, cell: Cell) -> list[int]:
        return self._chain(cell.overflow, cell.size - cell.local)[0] if cell.local < cell.size else []

    def payload(self, node: Node, cell: Cell) -> bytes:
        """Returns a cell's record. It is shorter than `cell.size` if its end is lost or may belong to another row."""
        local = node.local_payload(cell)
        if cell.local == cell.size or len(local) < cell.local:
            return local
        chain, whole = self._chain(cell.overflow, cell.size - cell.local)
        parts = [local]
        # The last page of a broken chain cannot be trusted either.
        for page in chain if whole else chain[:-1]:
            use = self._use[page]
            if use == _CONTESTED or (use == _OVERFLOW and (self._holder[page] != node.number or not whole)):
                break
            parts.append(self.pages.page(page)[4 : self.pages.usable])
        return b"".join(parts)[: cell.size]

    def _fault(self, tree: Tree, page: int, reason: str) -> None:
        tree.intact = False
        self.faults.append(Fault(page, tree.name, reason))

    def visit(self, tree: Tree, number: int, span: tuple[int, int], around: tuple[int, int], depth: int) -> None:
        """`span` holds the rowids that belong under this page, `around` those under its parent."""
        self._seen += 1
        if not self._seen % 2048:
            progress.report("reading pages", self._seen, self.pages.count)
        node = self.pages.node(number)
        if node is None:
            inside = 0 < number <= self.pages.count
            self._fault(tree, number, "not a b-tree page" if inside else "outside the file")
            tree.holes.append(span)
            tree.unreadable.append(number)
            return
        keys = [cell.rowid for cell in node.cells] if tree.is_table else [0 for _ in node.cells[:1]]
        ordered = not keys or (span[0] <= keys[0] and keys[-1] <= span[1] and all(map(int.__lt__, keys, keys[1:])))
        reason = self._objection(tree, node, None if ordered else span, depth)
        if reason:
            self._fault(tree, number, reason)
            # The parent's keys may be the wrong ones, so every rowid under the parent is in doubt.
            tree.holes.append(around if reason == "keys out of order" else span)
            return
        self.claim(number)
        if not (node.sound and ordered):
            self._fault(tree, number, "damaged cells" if ordered else "keys out of order")
            tree.holes.append(span)
        for cell in node.cells:
            if cell.local < cell.size:
                self._chains.extend((number, cell.overflow, cell.size - cell.local))
        if node.is_leaf or not tree.is_table:
            inside_span = keys if ordered else [key for key in keys if span[0] <= key <= span[1]]
            if inside_span:
                self.add_rows(
                    tree, node, Leaf(min(inside_span), max(inside_span), number, node.sound and ordered), span
                )
            elif not node.sound:
                tree.unreadable.append(number)
        if node.is_leaf:
            return
        low, trusted = span[0], tree.is_table and node.sound and ordered
        for child, high in (*((cell.child, cell.rowid) for cell in node.cells), (node.right, span[1])):
            self.visit(tree, child, (low, high) if trusted else span, span, depth + 1)
            low = high + 1

    def claim(self, number: int) -> None:
        """Count a page as a node of the tree that is being walked."""
        self._use[number], self._holder[number] = _NODE, len(self._walked) - 1

    def claim_overflow(self, page: int, node: int) -> None:
        self._use[page], self._holder[page] = _OVERFLOW, node

    def add_rows(self, tree: Tree, node: Node, leaf: Leaf, span: tuple[int, int]) -> None:
        tree.leaves.add(*leaf)
        tree.cell_count += len(node.cells)

    def _objection(self, tree: Tree, node: Node, span: tuple[int, int] | None, depth: int) -> str | None:
        """Returns why this page cannot be the child that its parent means. `span` is given if its keys do not fit."""
        if node.is_table != tree.is_table or not self.holds_own_records(tree, node):
            return "a page of another tree"
        if depth > MAX_DEPTH or (depth and not node.cells and node.sound):
            return "a page out of place"
        if span:
            inside = sum(span[0] <= cell.rowid <= span[1] for cell in node.cells)
            if not inside or (node.sound and inside < len(node.cells) - 1):
                return "keys out of order"
        if self._use[node.number]:
            other = self._walked[self._holder[node.number]]
            if other is not tree:
                self._fault(other, node.number, "used twice")
                other.holes.append((LOWEST, HIGHEST))
            return "used twice"
        return None

    def holds_own_records(self, tree: Tree, node: Node) -> bool:
        strangers = 0
        if node.kind != TABLE_INTERIOR:
            for cell in node.cells:
                try:
                    if tree.fits(storage_types(node.local_payload(cell), cell.size)):
                        return True
                except MalformedRecord:
                    continue
                strangers += 1
        return not strangers

    def _chain(self, first: int, length: int) -> tuple[list[int], bool]:
        """Returns the pages of an overflow chain as far as it can be followed, and whether it ends where it should."""
        needed = -(-length // (self.pages.usable - 4))
        chain: dict[int, None] = {}
        page = first
        while len(chain) < needed:
            if not 1 < page <= self.pages.count or page in chain or self._use[page] == _NODE:
                return list(chain), False
            data = before_marks(self.pages.page(page))
            chain[page] = None
            if len(data) < min(self.pages.usable, 4 + length):
                return list(chain), False
            page, length = u32(data, 0), length - (self.pages.usable - 4)
        return list(chain), page == 0

    def _claim_chain(self, node: int, first: int, length: int) -> bool:
        chain, whole = self._chain(first, length)
        if not whole:
            return False
        shared = [page for page in chain if self._use[page] in (_OVERFLOW, _CONTESTED)]
        if shared:
            self.with_bad_chains.update(self._holder[page] for page in shared)
            rival = self._walked[self._holder[self._holder[shared[0]]]]
            self._fault(rival, shared[0], "used twice")
        for page in chain:
            self._use[page], self._holder[page] = _CONTESTED if page in shared else _OVERFLOW, node
        return not shared

    def _walk_freelist(self) -> None:
        header = self.pages.header
        trunk = header.freelist
        while trunk:
            listed = self._trunk(trunk)
            if listed is None or trunk in self.free:
                self._freelist_fault(trunk, "not a freelist page")
                break
            for page in (trunk, *listed):
                if self._use[page]:
                    self._freelist_fault(page, "free and in use")
                else:
                    self._use[page] = _FREE
                self.free.add(page)
            trunk = u32(self.pages.page(trunk), 0)
        if self.freelist_sound and not header.guessed and len(self.free) != header.free_count:
            self._freelist_fault(header.freelist or 1, "wrong number of free pages")
        if header.guessed or not self.freelist_sound:
            self._find_lost_trunks()

    def _freelist_fault(self, page: int, reason: str) -> None:
        self.freelist_sound = False
        self.faults.append(Fault(page, FREELIST, reason))

    def _trunk(self, number: int) -> list[int] | None:
        data = self.pages.page(number)
        count = u32(data, 4)
        if number > self.pages.count or len(data) < self.pages.usable or count > self.pages.usable // 4 - 2:
            return None
        if len(before_marks(data)) < 8 + 4 * count:
            return None
        listed = [u32(data, 8 + 4 * at) for at in range(count)]
        return listed if all(1 < page <= self.pages.count for page in listed) else None

    def _find_lost_trunks(self) -> None:
        """Searches for lost freelist trunks. Free pages hold deleted rows, so they must be recognised as free."""
        for number in list(self.unclaimed()):
            listed = self._trunk(number)
            if not listed or u32(self.pages.page(number), 0) > self.pages.count:
                continue
            if len(set(listed)) == len(listed) and all(self._use[page] in (_UNCLAIMED, _FREE) for page in listed):
                for page in (number, *listed):
                    self._use[page] = _FREE
                    self.free.add(page)
