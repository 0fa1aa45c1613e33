"""Reads a table of a file that has lost writes. Any page may be stale there, and a stale page proves no deletion."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from ...hermes.tables import MESSAGE_IDENTITY, MESSAGES, TIME_COLUMNS, VISIBILITY_COLUMN, is_plausible_time
from ...sqlitefile.rows import TORN, Row, rows_on
from ...sqlitefile.schema import Table
from ...sqlitefile.survey import HIGHEST, LOWEST, Survey
from . import rowids
from .index_evidence import IndexEvidence
from .lost_writes import LostWrites
from .rowids import OrderedIds, RowidSet, Span, highest_of, within
from .table_reader import DISPUTED, TableReader

_IN_TREE, _DETACHED, _FREE = range(3)


class _Version(NamedTuple):
    row: Row
    place: int
    agreeing: int  # how many indexes hold it as it is


class MixedReader(TableReader):
    """Takes rows from every page that has the table's shape. It leaves out only those that a later page shows to be
    deleted, and marks a row as uncertain if a page that may be later lacks it."""

    def __init__(
        self, survey: Survey, table: Table, lost: LostWrites, evidence: IndexEvidence, sequence: int | None
    ) -> None:
        self._is_messages = lost.is_store and table.name == MESSAGES
        # A later write may have raised the counter, so it is no upper bound.
        super().__init__(survey, table, lost.detached, evidence, None)
        self._lost, self._counter = lost, sequence
        self._in_search = lost.searchable if self._is_messages else rowids.UNKNOWN_IDS
        self.displaced: list[Row] = []  # messages whose id the stale counter gave out a second time
        self.last_deleted: dict[Any, int] = {}  # by session, the highest id of a message that was left out as deleted
        self.off_the_freelist = RowidSet()  # the rowids that were found on a page that is not free
        self.only_on_free_pages: set[tuple[Any, ...]] = set()  # the keys of those rows that nothing else knows

    @cached_property
    def in_tree(self) -> OrderedIds:
        return rowids.of_tree(self.survey.pages, self.tree)

    @cached_property
    def in_indexes(self) -> list[list[Span]]:
        return self.evidence.listings()

    @cached_property
    def listed(self) -> list[Span]:
        """The rowids that any index or any page of search knows."""
        indexed = rowids.runs(rowid for rowid, _, _ in self.evidence.rowids())
        return rowids.joined([*indexed, *(self._lost.known_to_search() if self._is_messages else ())])

    def is_denied(self, rowid: int) -> bool:
        """Whether an index or search lacks the row although it has a later one. That part of it may be stale."""
        by_an_index = any(rowid < highest_of(each) and not within(each, rowid) for each in self.in_indexes)
        return by_an_index or self._in_search.denies(rowid)

    def rows(self) -> Iterator[Row]:
        self._seen, self._whole, self._singles, self.displaced = RowidSet(), RowidSet(), [], []
        elsewhere: dict[int, list[int]] = {}
        loose = chain(self._detached, self._lost.freed.leaves.get(self.table.name, ()))
        for node in self.survey.pages.nodes(leaf.page for leaf in loose):
            for cell in node.cells:
                elsewhere.setdefault(cell.rowid, []).append(node.number)
        # A leaf that is newer or older than its parent can reach into its neighbour's range.
        for leaf in (each for each in self.tree.leaves if not each.sound):
            for row in self.on_page(leaf.page):
                if row.values and (leaf.first - 1 <= row.rowid <= leaf.last + 1 or within(self.listed, row.rowid)):
                    elsewhere.setdefault(row.rowid, []).insert(0, leaf.page)
                else:
                    row.values = []  # the rowid itself is damaged
                    yield row
        for leaf in (each for each in self.tree.leaves if each.sound):
            for row in self.on_page(leaf.page):
                if row.values:
                    yield from self._choose([self._version(row, _IN_TREE)], row.rowid, elsewhere.pop(row.rowid, []))
                else:
                    yield self._noted(row, True)
        for rowid in sorted(elsewhere):
            yield from self._choose([], rowid, elsewhere[rowid])
        self._find_losses()
        if self.has_holes and (self.tree.holes or self._placement.unexplained):
            for row in self._fragments():
                row.uncertain |= self.is_denied(row.rowid)
                yield row
            self._find_losses()

    def on_page(self, page: int) -> list[Row]:
        """A stale row may claim an overflow page that a later row has reused. It belongs to the row that it fits."""
        rows = super().on_page(page)
        node = self.survey.pages.node(page) if any(row.flaw == TORN for row in rows) else None
        if not node:
            return rows
        again = rows_on(self._without_claims, node, self.table)
        return [other if row.flaw == TORN and self._fits(other) else row for row, other in zip(rows, again)]

    def _fits(self, row: Row) -> bool:
        """A row's time comes after its text, so it is garbage if the text ends on another row's page."""
        column = TIME_COLUMNS.get(self.table.name) if self._lost.is_store else None
        return not row.flaw and column in self.table.position and is_plausible_time(self._value(row, column or ""))

    def _value(self, row: Row, column: str) -> Any:
        return row.values[self.table.position[column]]

    @cached_property
    def _without_claims(self) -> Survey:
        return Survey(self.survey.pages)

    @cached_property
    def _deleted(self) -> list[Span]:
        """The rowids that a leaf of the table shows to be deleted."""
        if self._counter is None:
            return self.in_tree.deleted
        return rowids.joined([*self.in_tree.deleted, *rowids.of_leaves(self.survey.pages, self._detached).deleted])

    def _place_of(self, page: int) -> int:
        return _IN_TREE if self.survey.is_node(page) else _FREE if page in self.survey.free else _DETACHED

    def _version(self, row: Row, place: int) -> _Version:
        flaw, values = row.flaw, list(row.values)
        self._check_indexes(row)
        if row.disputed and not flaw:
            # Any number of indexes can be stale together, so they do not outvote an intact row.
            row.flaw, row.values = DISPUTED, values
        return _Version(row, place, len(row.vouched))

    def _choose(self, versions: list[_Version], rowid: int, pages: list[int]) -> Iterator[Row]:
        """Yields the latest version of each row that has this rowid, and then any that may be later still."""
        for page in pages:
            if found := self._by_rowid(page).get(rowid):
                row = Row(rowid, list(found.values), found.payload, found.flaw, oddity=found.oddity)
                versions.append(self._version(row, self._place_of(page)))
        by_identity: dict[tuple[Any, ...], list[_Version]] = {}
        for version in versions:
            # The identity of a damaged row cannot be trusted, so it counts as a version of any other.
            if version.row.flaw in (None, DISPUTED):
                by_identity.setdefault(self._identity(version.row), []).append(version)
        for at, same in enumerate(by_identity.values() if by_identity else [versions] if versions else []):
            place = min(version.place for version in same)
            best = max(same, key=self._lateness)
            if at == 0 and versions[0].place == _IN_TREE:
                place = _IN_TREE
            if at and self._is_messages:
                if place != _FREE:
                    self.displaced.append(best.row)
            elif at and self.table.keyed_by_rowid:
                yield best.row
            elif self._admits(best, place):
                yield self._noted(best.row, True)
                for other in same:
                    if other.row.payload != best.row.payload and other.place != _FREE and not other.row.flaw:
                        other.row.uncertain, other.row.flaw = best.row.uncertain, best.row.flaw
                        yield other.row

    def _identity(self, row: Row) -> tuple[Any, ...]:
        names = MESSAGE_IDENTITY if self._is_messages else self.table.key
        return tuple(self._value(row, name) for name in names)

    def _lateness(self, version: _Version) -> tuple[float, ...]:
        """Pages carry no date. But a message is hidden after it was shown, and other rows' counts and times grow."""
        row = version.row
        if version.place == _FREE and not self._lost.header_is_stale:
            return (-1,)
        if self._is_messages:
            at = self.table.position.get(VISIBILITY_COLUMN)
            progress: float = at is not None and row.values[at] == 0
        else:
            progress = sum(value for value in row.values if isinstance(value, (int, float))) if self.table.key else 0
        return row.flaw in (None, DISPUTED), progress, version.agreeing, -version.place

    def _admits(self, version: _Version, place: int) -> bool:
        row, rowid = version.row, version.row.rowid
        is_listed = bool(version.agreeing) or (self._is_messages and within(self.listed, rowid))
        is_newer = self._counter is not None and rowid > self._counter
        if self._was_deleted(version, place) or not (place == _IN_TREE or is_listed or self._may_be_new(row, place)):
            if self._is_messages:
                session = self._value(row, "session_id")
                self.last_deleted[session] = max(rowid, self.last_deleted.get(session, 0))
            return False
        if place != _FREE:
            self.off_the_freelist.add(rowid)
        elif not is_listed:
            self.only_on_free_pages.add(self.table.key_of(rowid, row.values))
        beyond_the_tree = is_newer if self._counter is not None else rowid > highest_of(self.in_tree.listed)
        row.uncertain = (
            self.is_denied(rowid)
            or within(self._deleted, rowid)
            or within(self._in_search.deleted, rowid)
            or place == _FREE
            or (place == _DETACHED and not (is_listed or beyond_the_tree or within(self._holes, rowid)))
            or (place == _IN_TREE and bool(self.in_indexes) and not (is_newer or within(self.listed, rowid)))
        )
        return True

    def _was_deleted(self, version: _Version, place: int) -> bool:
        # Without a counter, a rowid can be given out again, so the indexes must agree.
        if within(self._deleted, version.row.rowid):
            return self._counter is not None or not (version.agreeing or place == _IN_TREE)
        # Search can lack a message for reasons of its own, so it needs a second witness too.
        is_unindexed = bool(self.in_indexes) and not version.agreeing
        return is_unindexed and within(self._in_search.deleted, version.row.rowid)

    def _may_be_new(self, row: Row, place: int) -> bool:
        """Whether a row outside the tree, which nothing lists, may be newer than all that could list it."""
        rowid = row.rowid
        if place == _FREE and self._is_messages and self._precedes_the_store(row):
            return False
        if self._counter is not None and rowid > self._counter:
            return True
        if self._is_messages and self._lost.counter_is_stale and (self.in_indexes or self._in_search.lacks(rowid)):
            return False  # even the stale lists are later than this row
        if place != _FREE:
            return True
        if self._is_messages:
            return self._lost.header_is_stale
        if rowid > highest_of(self.in_tree.listed):
            return not self.is_denied(rowid)
        return self._lost.header_is_stale and bool(self.in_indexes) and not self.is_denied(rowid)

    def _precedes_the_store(self, row: Row) -> bool:
        """Such a message was pruned, or deleted by someone who reset the counter too."""
        when = self._value(row, TIME_COLUMNS[MESSAGES])
        return is_plausible_time(when) and when < self._lost.oldest_time

    def _find_losses(self) -> None:
        unreadable = [(rowid, rowid) for rowid, known in self.missing.items() if not known]
        gone = [*self._deleted, *self._in_search.deleted, *self._seen.spans()]
        absent = rowids.subtract([*self.listed, *unreadable], gone)
        self.missing = {rowid: self.evidence.known(rowid) for low, high in absent for rowid in range(low, high + 1)}
        self.contested = {rowid for rowid in self.missing if self.is_denied(rowid) or self.in_tree.denies(rowid)}
        held = self._seen.spans()
        if self._is_messages:
            self.gaps = rowids.subtract([(1, HIGHEST)], [*gone, *absent])
        elif (self.in_tree.is_whole and held == self.in_tree.listed) or held in self.in_indexes:
            self.gaps = []
        else:
            self.gaps = rowids.subtract([(LOWEST, HIGHEST)], [*gone, *absent])
