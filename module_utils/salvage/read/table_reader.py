"""Reads one table of one source: the rows that survive, and which rows are lost."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

from ... import progress
from ...sqlitefile import btree
from ...sqlitefile.leaves import Leaf, Leaves
from ...sqlitefile.record import Named, RawText, is_lost
from ...sqlitefile.rows import INVALID_TEXT, Row, rows_on
from ...sqlitefile.schema import Table
from ...sqlitefile.survey import HIGHEST, LOWEST, Survey
from . import rowids
from .detached_pages import DetachedPages
from .index_evidence import IndexEvidence
from .rowids import RowidSet, Span

DISPUTED = "disagrees with an index"
OUTVOTED = "disagrees with several indexes"
REMNANT = "found only in an earlier version of its page"
DENIED = "no index lists it, so it was most likely deleted"

_SAMPLE = 32
_DEEPEST = 40
_OWN_ORDER = re.compile(r"\b(COLLATE|DESC)\b", re.IGNORECASE)
_MOST_CACHED = 4 << 20  # bytes of the rows on one leaf


class TableReader:
    """`missing` and `gaps` are known once `rows` has been read to its end."""

    def __init__(
        self, survey: Survey, table: Table, placement: DetachedPages, evidence: IndexEvidence, sequence: int | None
    ) -> None:
        self.survey, self.table, self.evidence, self.sequence = survey, table, evidence, sequence
        self.tree = survey.trees[table.name]
        self.missing: dict[int, Named] = {}  # rows proven to exist, with what is known of them
        self.contested: set[int] = set()  # missing rows that other evidence says were deleted
        self.gaps: list[Span] = []  # rowid ranges in which unknown rows may be lost
        self.also_listed: Callable[[], Iterator[int]] = lambda: iter(())  # rowids that search knows of
        self.search_lists_all = False
        self._placement = placement
        self._holes = rowids.joined(self.tree.holes)
        self._detached = Leaves(placement.leaves.get(table.name, ()))
        self._seen, self._whole = RowidSet(), RowidSet()
        self._singles: list[Span] = []
        self._cached: dict[int, dict[int, Row]] = {}

    @property
    def leaves(self) -> list[Leaf]:
        return [*self.tree.leaves, *self._detached]

    @property
    def has_holes(self) -> bool:
        return bool(self.missing or self.gaps)

    def rows(self) -> Iterator[Row]:
        """Yields every row, the most reliable pages first. A rowid can come again from a less reliable page. A row
        without values is a record that does not fit the table."""
        self._seen, self._whole, self._singles = RowidSet(), RowidSet(), []
        for done, leaf in enumerate(self.tree.leaves):
            if not done % 256:
                progress.report(f"reading {self.table.name}", done, len(self.tree.leaves))
            for row in self.on_page(leaf.page):
                yield self._noted(self._attached(row, leaf), leaf.sound)
        from_tree, self._whole = self._whole, RowidSet()
        for leaf in self._detached:
            for row in self.on_page(leaf.page):
                if self.table.without_rowid:
                    row.uncertain = not self.survey.freelist_sound
                    yield self._noted(row, False)
                elif not row.values or (row.rowid not in from_tree and self._admits_detached(row)):
                    yield self._noted(row, leaf.sound)
        self._find_losses()
        if self.has_holes and not self.table.without_rowid:
            yield from self._fragments()
            self._find_losses()

    def some(self, wanted: Iterable[int]) -> Iterator[Row]:
        """Yields the wanted rows as `rows` would. The table must have lost none."""
        for rowid in sorted(wanted):
            leaf = self.tree.leaves.around(rowid)
            assert leaf
            yield from (self._attached(row, leaf) for row in self.on_page(leaf.page) if row.rowid == rowid)

    def find(self, rowid: int) -> Row | None:
        for leaves in (self.tree.leaves, self._detached):
            leaf = leaves.around(rowid)
            if leaf and (row := self._by_rowid(leaf.page).get(rowid)):
                return row
        return None

    def in_order(self, *, newest_first: bool = False) -> Iterator[Row]:
        """Yields the flawless rows without checking them against indexes, for a quick look at either end."""
        for leaf in sorted(self.leaves, reverse=newest_first):
            rows = [row for row in self.on_page(leaf.page) if not row.flaw]
            yield from reversed(rows) if newest_first else rows

    def sample(self) -> list[Row]:
        leaves = self.leaves
        picked = leaves[:: max(1, len(leaves) // _SAMPLE)]
        each = max(1, _SAMPLE // max(1, len(picked)))
        return [row for leaf in picked for row in self.on_page(leaf.page)[:each] if not row.flaw]

    def rowids(self) -> Iterator[int]:
        nodes = self.survey.pages.nodes(leaf.page for leaf in self.leaves if leaf.sound)
        return (cell.rowid for node in nodes for cell in node.cells)

    def count(self) -> int:
        return self.tree.cell_count + sum(len(node.cells) for node in self.survey.pages.nodes(self._detached.pages))

    def key_of_missing(self, rowid: int) -> tuple[Any, ...] | None:
        if self.table.keyed_by_rowid:
            return (rowid,)
        known = self.missing[rowid]
        return tuple(known[name] for name in self.table.key) if known.keys() >= set(self.table.key) else None

    def had(self, key: tuple[Any, ...], rowid: int, values: Named) -> bool | None:
        """Whether this source had the row and lost it. None if that cannot be told."""
        if key in self.missing_keys:
            return True
        if self.table.keyed_by_rowid:
            return None if rowids.within(self.gaps, rowid) else False
        if rowid in self.missing and self.key_of_missing(rowid) is None:
            known = self.missing[rowid]
            if known and all(values.get(name) == value for name, value in known.items()):
                return True
        return None if self.gaps or len(self.missing_keys) < len(self.missing) else False

    def has_no_room_for(self, key: tuple[Any, ...], rowid: int, definition: str) -> bool:
        """Whether a row that is absent would be on a sound page, so that no damage explains its absence."""
        if not self.table.without_rowid:
            return rowid not in self.missing and not rowids.within(self.gaps, rowid)
        is_in_plain_order = not _OWN_ORDER.search(definition) and self.survey.pages.header.encoding == "utf-8"
        node = self.survey.pages.node(self.table.root) if is_in_plain_order else None
        for _ in range(_DEEPEST):
            if not (node and node.sound) or node.is_table:
                break
            if node.is_leaf:
                return node.number in self._own_pages
            rows = list(rows_on(self.survey, node, self.table))
            with suppress(TypeError, IndexError):  # a key is unreadable, or of another type
                later = (cell for cell, row in zip(node.cells, rows) if key < self.table.key_of(None, row.values))
                node = self.survey.pages.node(next((cell.child for cell in later), node.right))
                continue
            break
        return False

    @cached_property
    def _own_pages(self) -> set[int]:
        return {leaf.page for leaf in self.tree.leaves if leaf.sound}

    def may_have_lost(self, key: tuple[Any, ...]) -> bool:
        rowid = key[0] if self.table.keyed_by_rowid and isinstance(key[0], int) else 0
        return self.had(key, rowid, {}) is not False

    @cached_property
    def missing_keys(self) -> dict[tuple[Any, ...], int]:
        return {key: rowid for rowid in self.missing if (key := self.key_of_missing(rowid)) is not None}

    def _by_rowid(self, page: int) -> dict[int, Row]:
        rows = self._cached.get(page)
        if rows is None:
            rows = {row.rowid: row for row in self.on_page(page) if row.values}
            if len(self._cached) > 4:
                self._cached.clear()
            if sum(len(row.payload) for row in rows.values()) < _MOST_CACHED:
                self._cached[page] = rows
        return rows

    def on_page(self, page: int) -> list[Row]:
        node = self.survey.pages.node(page)
        return list(rows_on(self.survey, node, self.table)) if node else []

    def _noted(self, row: Row, on_sound_page: bool) -> Row:
        if row.values and row.flaw and self._key_is_spoiled(row):
            row.values = []
        if row.values and row.flaw != DENIED:
            self._seen.add(row.rowid)
            if not row.flaw:
                self._whole.add(row.rowid)
            if not on_sound_page:
                self._singles.append((row.rowid, row.rowid))
        elif not row.values and on_sound_page:
            # The page proves that this row existed, though not what it held.
            self.missing.setdefault(row.rowid, {})
        return row

    def _key_is_spoiled(self, row: Row) -> bool:
        """Whether the key is damaged. A row under a wrong key would be a wrong row, not a partial one."""
        parts = (row.values[self.table.position[name]] for name in self.table.key if name not in row.vouched)
        return any(
            is_lost(part) or isinstance(part, RawText) or (isinstance(part, str) and "\0" in part) for part in parts
        )

    def _check_indexes(self, row: Row) -> tuple[int, int]:
        """Record on the row what its indexes say. Returns how many list it, and how many complete ones lack it."""
        match = self.evidence.compare(row)
        row.vouched, row.disputed = match.vouched, match.disputed
        if match.disputed and not row.flaw:
            row.flaw = OUTVOTED if match.outvoted else DISPUTED
        elif row.flaw == INVALID_TEXT and not match.disputed:
            invalid = {name for name, at in self.table.position.items() if isinstance(row.values[at], RawText)}
            row.flaw = None if invalid <= row.vouched else row.flaw
        if row.flaw:
            # If the row has another flaw too, the index's value wins.
            for name, value in self.evidence.known(row.rowid).items():
                at = self.table.position[name]
                if is_lost(row.values[at]) or (name in match.disputed and row.flaw != DISPUTED):
                    row.values[at] = value
        return match.listing, match.denying

    def _attached(self, row: Row, leaf: Leaf) -> Row:
        if not row.values or self.table.without_rowid:
            return row
        listing, denying = self._check_indexes(row)
        if listing or (denying and row.rowid in self._search_rowids):
            return row
        if not leaf.sound and not (leaf.first <= row.rowid <= leaf.last and (not denying or row.flaw is None)):
            row.values = []  # the rowid itself is damaged
        elif denying and (leaf.page in self.survey.free or (denying > 1 and row.rowid < self.evidence.highest)):
            row.flaw = DENIED
        else:
            row.uncertain = bool(denying)
        return row

    @cached_property
    def _search_rowids(self) -> RowidSet:
        return RowidSet(self.also_listed())

    def _admits_detached(self, row: Row) -> bool:
        listing, denying = self._check_indexes(row)
        if listing:
            return listing >= denying
        covering = self.tree.leaves.around(row.rowid)
        if (covering and covering.sound) or (denying and (denying > 1 or not self.survey.freelist_sound)):
            return False
        row.uncertain = bool(denying) or not self.survey.freelist_sound or not rowids.within(self._holes, row.rowid)
        return True

    def _find_losses(self) -> None:
        holes = self._open_holes()
        proven = [rowid for rowid, known in self.missing.items() if not known]
        for rowid, listing, denying in self.evidence.rowids():
            if rowid in self._seen:
                continue
            # If the tree has no hole here and lacks the row, either the table's page or the index's is stale.
            against = denying + (not rowids.within(holes, rowid))
            searchable = rowid in self._search_rowids if against else False
            if listing + searchable >= against + (self.search_lists_all and not searchable and bool(against)):
                proven.append(rowid)
                if against and not searchable:
                    self.contested.add(rowid)
        if holes and not self.evidence.complete:
            proven += [rowid for rowid in self.also_listed() if rowids.within(holes, rowid)]
        self.missing = {rowid: self.evidence.known(rowid) for rowid in sorted(proven) if rowid not in self._seen}
        if self.table.without_rowid:
            self.gaps = [(LOWEST, HIGHEST)] if holes or self.missing else []
            self.missing = {}
        else:
            named = [(rowid, rowid) for rowid in self.missing]
            self.gaps = [] if self.evidence.complete else rowids.subtract(holes, [*self._singles, *named])

    def _open_holes(self) -> list[Span]:
        """Returns the rowid ranges that neither the tree nor a detached leaf covers."""
        placement, pages = self._placement, self.survey.pages
        leaves = self.leaves
        holes = self.tree.holes
        if not holes:
            return []
        # If every page of the file is accounted for and there is one hole, the detached leaves fill it completely.
        explained = self.survey.freelist_sound and not (placement.unexplained or placement.unplaced or pages.truncated)
        if explained and len(holes) == 1 and self._detached and all(leaf.sound for leaf in leaves):
            inside = sum(self.table.without_rowid or rowids.within(holes, leaf.first) for leaf in self._detached)
            # An interior page of a WITHOUT ROWID table holds rows of its own.
            if inside and not (self.table.without_rowid and self.tree.unreadable):
                return []
        if self.table.without_rowid:
            return holes
        impossible = [(leaf.first, leaf.last) for leaf in leaves if leaf.sound]
        if self.sequence is not None or not self.table.rowid_column:
            impossible.append((LOWEST, 0))
        if self.sequence is not None:
            impossible.append((self.sequence + 1, HIGHEST))
        return rowids.subtract(holes, impossible)

    def _fragments(self) -> Iterator[Row]:
        """Yields lost rows that survive in a damaged page, a free page or an earlier version of a page."""
        pages = self.survey.pages
        own = dict.fromkeys((*self.tree.unreadable, *(leaf.page for leaf in self.leaves if not leaf.sound)))
        for number in dict.fromkeys((*own, *self._placement.unexplained)):
            for row in self._wanted(btree.carve(pages.page(number), number, pages.usable)):
                listing, _ = self._check_indexes(row)
                if row.vouched or (not row.disputed and (number in own or self.table.rowid_column)):
                    row.uncertain = not listing and row.rowid not in self.missing
                    yield self._noted(row, False)
        versions = ((place[0], pages.version(place)) for place in pages.earlier_versions())
        freed = ((number, pages.page(number)) for number in self.survey.free)
        if not self.missing:
            return
        for number, data in chain(versions, freed):
            node = btree.parse(data, number, pages.usable)
            if node and node.kind == btree.TABLE_LEAF and node.sound:
                for row in self._wanted(node):
                    # These pages hold deleted rows too, so an index must confirm the row.
                    if self._check_indexes(row)[0] and row.vouched and not row.disputed:
                        row.flaw = row.flaw or REMNANT
                        yield self._noted(row, False)

    def _wanted(self, node: btree.Node) -> Iterator[Row]:
        def wanted(rowid: int) -> bool:
            return rowid not in self._seen and (rowid in self.missing or rowids.within(self.gaps, rowid))

        if any(wanted(cell.rowid) for cell in node.cells):
            for row in rows_on(self.survey, node, self.table):
                if row.values and wanted(row.rowid) and self.table.misfits(self._stored_types(row)) == ((), 0):
                    yield row

    def _stored_types(self, row: Row) -> tuple[type, ...]:
        alias = self.table.position.get(self.table.rowid_column or "")
        return tuple(type(None if at == alias else value) for at, value in enumerate(row.values))
