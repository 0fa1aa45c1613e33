"""The changes to a store since its hashes were taken. Only the leaves whose hash differs are decoded."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...catalog.past.doubts import ALTERED, CHANGED, REWRITTEN, has_zeros
from ...hermes import search
from ...hermes.tables import FIXED_COLUMNS, LEASES, MESSAGE_IDENTITY, MESSAGES, SENT_COLUMNS, WHAT_WAS_SAID, is_store
from ...host import disk
from ...sqlitefile.btree import Node
from ...sqlitefile.database import Database, fits_table
from ...sqlitefile.leaves import Leaf
from ...sqlitefile.rows import INVALID_TEXT, ZEROS, Row, rows_on
from ...sqlitefile.schema import SEQUENCE, Table
from ...sqlitefile.survey import HIGHEST, Fault, Survey, Tree
from ...writer import edits
from ...writer.blueprint import data_tables
from . import hashes
from .hashes import Hashes, KnownLeaf, RowHash

# An old message has changed in length. Damage keeps the length of a value, which an edit rarely does.
EDITED = "edited"

_PAGES_BETWEEN_PAUSES = 128
_BYTES_BETWEEN_DISK_CHECKS = 4 << 20


class Sweep:
    """Reads the data tables of a store in use, and never its search. If `run` is interrupted, the next call goes on
    where it stopped. The result is then no single commit: a change to an old row meanwhile waits for the next sweep."""

    def __init__(
        self,
        known: Hashes,
        scratch: str,
        counters: Mapping[str, int] | None = None,
        held: Iterable[str] = (),
        *,
        keep_edits: bool = True,
    ) -> None:
        """`counters` are the highest ids that had been given out at the last sweep, and `held` its damaged tables."""
        self._counters, self.held = counters or {}, set(held)
        self._known, self._scratch, self._keep_edits = known, scratch, keep_edits
        self._places = array("q")  # by page: where in which tree it was, if its rows are accounted for
        self._compared_to = self._unchecked_bytes = 0
        self._is_under_way = False
        self.is_one_commit = True
        self.faults: list[Fault] = []
        self.counts: dict[str, int] = {}
        self.zeroed: set[str] = set()  # the tables in which part of an old row's text has turned into zeros
        self._indexed: set[str] = set()  # the columns of a message that an index has letter for letter

    def run(self, database: Database, pause: Callable[[], None] = lambda: None) -> None:
        """`pause` is called often, and may interrupt the work with an exception."""
        self.is_one_commit = not self._is_under_way
        if self.is_one_commit:
            self._known.forget_seen()
            self._places, self._compared_to = array("q"), 0
        self._is_under_way = True
        self._places.frombytes(bytes(8 * max(0, database.pages.count + 1 - len(self._places))))
        has_copies = any(name in database.schema.tables for name in search.INLINE_COPIES)
        self._indexed = {*MESSAGE_IDENTITY, *(search.TEXT_COLUMNS if has_copies else ())}
        self._compare_leaves(database, pause)
        walk = _Walk(database, self, pause)
        for table in walk.tables.values():
            walk.walk(table.name, table.root, not table.without_rowid, fits_table(table))
        walk.finish()
        self._known.settle(walk.in_use)
        self.faults = walk.faults
        self.counts = {**dict.fromkeys(walk.tables, 0), **self._known.counts()}
        if SEQUENCE in database.schema.tables and database.counters() is None:
            self.faults.append(Fault(database.schema.tables[SEQUENCE].root, SEQUENCE, "damaged cells"))
        if self.is_one_commit:
            # A page from an earlier state looks sound. It lacks rows that were added, or has some that were deleted.
            suspect = {name for name, _ in self._known.gone()}
            suspect.update(
                name for name, count in self._counters.items() if self._known.has_new_rows_up_to(name, count)
            )
            for name in sorted(suspect & walk.tables.keys() - self.held - {each.owner for each in self.faults}):
                self.faults += _against_an_index(database, walk.tables[name], self.counts[name], pause)
        self.held |= walk.tables.keys() & {each.owner for each in self.faults}
        self._is_under_way = False

    def lines(self, tally: Counter[str]) -> Iterator[bytes]:
        """Yields the edits, and counts them in `tally`. Damage can look like any change but a new row, so of a damaged
        table only the new rows are given."""
        for name, key in self._known.gone():
            if name not in self.held:
                tally["deleted"] += 1
                yield edits.to_line(edits.Edit(name, (key,) if isinstance(key, int) else edits.key_of(key), None))
        for line in self._known.lines(self.held):
            tally["written"] += 1
            yield line

    def alterations(self) -> dict[int, str]:
        """Returns the old messages whose text, author or time has changed, by id."""
        return {} if MESSAGES in self.held else dict(self._known.alterations())

    def adopt(self) -> None:
        self._known.adopt(self.held)

    def is_accounted_for(self, number: int, name: str, span: tuple[int, int]) -> bool:
        # New rows go to a table's last leaf, which may have changed since an interrupted run compared it.
        is_outdated = not self.is_one_commit and span[1] == HIGHEST
        return self._places[number] == _place(name, *span) and not is_outdated

    def read_leaf(
        self, survey: Survey, node: Node, span: tuple[int, int], table: Table, watched: frozenset[int]
    ) -> bool:
        """Compares the rows on a page with their hashes. Returns False if one of them is damaged."""
        rows = list(rows_on(survey, node, table))
        if any(row.flaw not in (None, ZEROS, INVALID_TEXT) for row in rows):
            return False
        overflow = array("I", (page for cell in node.cells for page in survey.overflow_of(cell))).tobytes()
        # An interior page of a table without rowids has rows too, but must be read to reach its children.
        digest = hashes.of_leaf(survey.pages, node.number, overflow) if node.is_leaf else b""
        leaf = KnownLeaf(node.number, table.name, *span, len(rows), overflow, digest)
        self._known.see_leaf(leaf)
        for row in rows:
            self._compare_row(leaf, table, row, watched)
        if node.is_leaf:
            self._places[node.number] = _place(table.name, *span)
        return True

    def _compare_leaves(self, database: Database, pause: Callable[[], None]) -> None:
        pages, places = database.pages, self._places
        for count, (page, name, low, high, overflow, digest) in enumerate(self._known.leaves(self._compared_to)):
            if page <= pages.count and hashes.of_leaf(pages, page, overflow) == digest:
                places[page] = _place(name, low, high)
            self._compared_to = page
            if not count % _PAGES_BETWEEN_PAUSES:
                pause()

    def _compare_row(self, leaf: KnownLeaf, table: Table, row: Row, watched: frozenset[int]) -> None:
        key = table.key_of(row.rowid, row.values)
        stored_key = edits.key_text(key) if table.without_rowid else row.rowid
        now = hashes.of_row(row.values, watched)
        was = self._known.row(table.name, stored_key) if self._keep_edits else now
        line = alteration = None
        if now != was:
            same, as_long, resized = _compare_values(was, now) if was else (set(), set(), set())
            alteration = self._alteration(table, as_long & watched, resized & watched)
            if row.flaw and table.name != MESSAGES and any(has_zeros(row.values[at]) for at in as_long):
                self.zeroed.add(table.name)
            values = {name: row.values[at] for name, at in table.position.items() if at not in same}
            line = edits.to_line(edits.Edit(table.name, key, values, is_patch=bool(same)))
        self._known.see_row(leaf, stored_key, now, was is None, alteration, line)
        self._unchecked_bytes += 200 + len(line or b"")
        if self._unchecked_bytes > _BYTES_BETWEEN_DISK_CHECKS:
            disk.require(self._scratch, 2 * self._unchecked_bytes, "an increment")
            self._unchecked_bytes = 0

    def _alteration(self, table: Table, as_long: set[int], resized: set[int]) -> str | None:
        if any(table.columns[at].name not in SENT_COLUMNS for at in resized):
            return EDITED
        names = {table.columns[at].name for at in as_long}
        if names.intersection(FIXED_COLUMNS):
            return ALTERED
        return CHANGED if names - self._indexed else REWRITTEN if names else None


class _Pausing(Survey):
    def __init__(self, database: Database, pause: Callable[[], None]) -> None:
        super().__init__(database.pages)
        self._pause = pause

    def visit(self, tree: Tree, number: int, span: tuple[int, int], around: tuple[int, int], depth: int) -> None:
        self._pause()
        super().visit(tree, number, span, around, depth)


class _Walk(_Pausing):
    """A survey that skips the leaves whose rows are accounted for, and hands the others to the sweep."""

    def __init__(self, database: Database, sweep: Sweep, pause: Callable[[], None]) -> None:
        super().__init__(database, pause)
        self._sweep = sweep
        left_out = LEASES if is_store(database.schema) else ()
        wanted = (each for each in data_tables(database.schema) if each.name not in left_out)
        self.tables = {each.name: edits.keyed_by_place(each) for each in wanted}
        columns = self.tables[MESSAGES].position if is_store(database.schema) else {}
        self._watched = frozenset(at for name, at in columns.items() if name in WHAT_WAS_SAID)
        self.in_use = bytearray(database.pages.count + 1)

    def visit(self, tree: Tree, number: int, span: tuple[int, int], around: tuple[int, int], depth: int) -> None:
        is_unclaimed = 0 < number <= self.pages.count and not self.in_use[number]
        if is_unclaimed and self._sweep.is_accounted_for(number, tree.name, span):
            self.claim(number)
            self.in_use[number] = True
        else:
            super().visit(tree, number, span, around, depth)

    def add_rows(self, tree: Tree, node: Node, leaf: Leaf, span: tuple[int, int]) -> None:
        watched = self._watched if tree.name == MESSAGES else frozenset()
        if leaf.sound and self._sweep.read_leaf(self, node, span, self.tables[tree.name], watched):
            self.in_use[node.number] = True
        elif leaf.sound:
            self.faults.append(Fault(node.number, tree.name, "damaged rows"))


def _place(name: str, low: int, high: int) -> int:
    return hash((name, low, high)) or 1


def _compare_values(was: RowHash, now: RowHash) -> tuple[set[int], set[int], set[int]]:
    """Returns the columns that are known to be unchanged, to have changed at the same length, and to have another."""
    old, new = was.by_column(), now.by_column()
    same = {at for at in old if old[at] == new.get(at)}
    as_long = {at for at in old.keys() - same if hashes.same_length(old[at], new.get(at, b""))}
    return same, as_long, old.keys() - same - as_long


def _against_an_index(database: Database, table: Table, rows: int, pause: Callable[[], None]) -> list[Fault]:
    """Compares the number of rows with that in the first index that can be read."""
    indexes = [each for each in table.indexes if each.root and not each.partial]
    for index in indexes:
        tree = _Pausing(database, pause).walk(index.name, index.root, False, lambda _: True)
        if tree.intact:
            reason = "rows are gone, but not from its index" if tree.cell_count > rows else "its index lacks some rows"
            return [] if tree.cell_count == rows else [Fault(table.root, table.name, reason)]
    return [Fault(table.root, table.name, "rows are gone, and no index can confirm that")] if indexes else []
