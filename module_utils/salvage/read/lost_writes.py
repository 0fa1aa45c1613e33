"""Notices that a file mixes pages of different ages, as it does after a disk or a copy has lost some writes.

Each page of such a file is sound, so only a contradiction between pages shows it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from ...health import structure
from ...hermes import search, tables
from ...hermes.tables import MESSAGES, META
from ...sqlitefile import search_blocks
from ...sqlitefile.btree import TABLE_LEAF
from ...sqlitefile.database import Database
from ...sqlitefile.leaves import Leaf
from ...sqlitefile.record import MalformedRecord, decode
from ...sqlitefile.search_blocks import FIRST_SEGMENT
from ...sqlitefile.survey import HIGHEST, Tree
from ...writer.blueprint import data_tables
from . import rowids
from .detached_pages import DetachedPages

Place = Callable[[Iterable[int]], DetachedPages]

_SIZES = f"{search.BASE}_docsize"
_BLOCKS = tuple(f"{name}_data" for name in search.FAMILIES)
_LISTS_OF_MESSAGES = (_SIZES, f"{search.TRIGRAM}_docsize", *search.INLINE_COPIES)
_LAST_LEAVES = 4
_HINTS_OF_ONE_ACCIDENT = 2
_MISPLACED = ("a page of another tree", "keys out of order", "used twice")


@dataclass
class LostWrites:
    database: Database
    place: Place
    counters: dict[str, int]
    is_certain: bool = True  # False if other damage, such as a broken index, would explain the signs too

    @cached_property
    def detached(self) -> DetachedPages:
        """The leaves that are neither in a tree nor free."""
        survey = self.database.survey
        numbers = dict.fromkeys(chain(survey.unclaimed(), survey.past_the_header()))
        return self.place(number for number in numbers if not survey.is_node(number))

    @cached_property
    def freed(self) -> DetachedPages:
        """The leaves on the freelist, which may be out of date too."""
        survey = self.database.survey
        return self.place(number for number in survey.free if not survey.is_node(number))

    def has_pages_of(self, table: str) -> bool:
        return table in self.detached.leaves or table in self.freed.leaves

    @cached_property
    def is_store(self) -> bool:
        return tables.is_store(self.database.schema)

    @cached_property
    def header_is_stale(self) -> bool:
        survey, pages = self.database.survey, self.database.pages
        return not survey.freelist_sound or any(map(pages.node, survey.past_the_header())) or self.counter_is_stale

    @cached_property
    def counter_is_stale(self) -> bool:
        return MESSAGES in self.counters and self.highest_message > self.counters[MESSAGES]

    @cached_property
    def highest_message(self) -> int:
        """The highest message id that a page of the table or of search shows."""
        # A leaf of ids and sizes has the shape of a leaf of blocks, and may have been taken for one.
        names = (*_LISTS_OF_MESSAGES, *_BLOCKS)
        leaves = [leaf for each in (self.detached, self.freed) for name in names for leaf in each.leaves.get(name, ())]
        in_table = _last_of(self.detached.leaves.get(MESSAGES, ()))
        return max(in_table, _last_of(leaves), self.highest_in_trees(), *self.unreachable, *self._in_loose_indexes())

    @cached_property
    def unreachable(self) -> list[int]:
        return list(structure.unreachable_messages(self.database).values())

    def _in_loose_indexes(self) -> Iterator[int]:
        """Yields the highest id on each page outside the trees that lists messages by conversation and time."""
        survey, pages = self.database.survey, self.database.pages
        for node in pages.nodes(chain(survey.unclaimed(), survey.past_the_header(), survey.free)):
            if node.sound and not node.is_table:
                with suppress(MalformedRecord):
                    entries = [decode(node.local_payload(cell), pages.header.encoding) for cell in node.cells]
                    if entries and all(map(self._is_entry_of_a_message, entries)):
                        yield max(entry[-1] for entry in entries)

    def _is_entry_of_a_message(self, entry: list[Any]) -> bool:
        types, trees = tuple(map(type, entry)), self.database.survey.trees
        fits = any(trees[index.name].fits(types) for index in self.database.schema.tables[MESSAGES].indexes)
        return fits and types[0] is str and tables.is_plausible_time(entry[-2]) and entry[-2] >= self.oldest_time

    def highest_in_trees(self) -> int:
        trees = self.database.survey.trees
        return max(_reach(trees[name]) for name in (MESSAGES, *_LISTS_OF_MESSAGES) if name in trees)

    @cached_property
    def oldest_time(self) -> float:
        first = structure.facts(self.database)["first_message"]
        return first["at"] if first else 0

    @cached_property
    def search_is_current(self) -> bool:
        return self.is_store and search.is_current(self.database.schema, self.database.pairs(META))

    @cached_property
    def searchable(self) -> rowids.OrderedIds:
        """What the base search index, which lists every message, says about their ids."""
        tree = self.database.survey.trees.get(_SIZES)
        if not (tree and self.search_is_current) or any(leaf.last >= FIRST_SEGMENT for leaf in tree.leaves):
            return rowids.UNKNOWN_IDS
        return rowids.of_tree(self.database.pages, tree)

    def known_to_search(self) -> list[rowids.Span]:
        """Returns the message ids on every page of search that is not free."""
        trees, names = self.database.survey.trees, _LISTS_OF_MESSAGES if self.search_is_current else ()
        leaves = (chain(trees[name].leaves, self.detached.leaves.get(name, ())) for name in names if name in trees)
        own = (leaf for leaf in chain.from_iterable(leaves) if leaf.last < FIRST_SEGMENT)
        return rowids.of_leaves(self.database.pages, own).listed

    def search_total(self, family: str = search.BASE) -> int | None:
        """Returns how many messages a search index counts."""
        name = f"{family}_data"
        row = self.database.row(name, search_blocks.TOTALS) if name in self.database.schema.tables else None
        block = row.values[-1] if row and row.values else None
        return search_blocks.row_count(block) if isinstance(block, bytes) else None

    def search_knows_more_than(self, highest: int, others: Iterable[int]) -> bool:
        """Whether search has indexed a message above `highest`, on its last leaves or on the `others`."""
        trees = filter(None, map(self.database.survey.trees.get, _BLOCKS))
        blocks = self._blocks(chain((page for tree in trees for page in tree.leaves.pages[-_LAST_LEAVES:]), others))
        is_ahead = any(search_blocks.only_rows_above(block, highest) for block in blocks)
        # Search goes on knowing the ids of deleted messages after someone has reset the counter.
        return is_ahead and max(self._erased, default=0) <= highest

    def has_erased(self, ids: Collection[int]) -> bool:
        """Whether search has recorded the deletion of one of these messages, and lists none of them any more."""
        listed = self.searchable.listed
        if not self.searchable.is_whole or any(rowids.within(listed, rowid) for rowid in ids):
            return False
        is_in_step = self.search_total() == sum(high - low + 1 for low, high in listed)
        return is_in_step and not self._erased.isdisjoint(ids)

    @cached_property
    def _erased(self) -> set[int]:
        """Some of the messages whose deletion the base search index has recorded."""
        tree = self.database.survey.trees.get(_BLOCKS[0])
        return {
            rowid
            for block in self._blocks(tree.leaves.pages if tree else ())
            for rowid in search_blocks.erased_rows(block)
        }

    def _blocks(self, numbers: Iterable[int]) -> Iterator[bytes]:
        survey, pages = self.database.survey, self.database.pages
        for leaf in (node for node in pages.nodes(numbers) if node.kind == TABLE_LEAF and node.sound):
            for cell in leaf.cells:
                if cell.rowid >= FIRST_SEGMENT:
                    with suppress(MalformedRecord):
                        values = decode(survey.payload(leaf, cell), pages.header.encoding)
                        yield from (block for block in values if isinstance(block, bytes))

    @cached_property
    def ends_in_blank_pages(self) -> bool:
        """Whether the file grew by pages that were never written and that nothing points to."""
        survey, pages = self.database.survey, self.database.pages
        if survey.faults or not pages.header.intact:
            return False
        is_cut = pages.count < pages.claimed_count < 2 * pages.count  # a still higher count is garbage
        return is_cut or any(page == pages.count and not any(pages.page(page)) for page in survey.unclaimed())


def find(
    database: Database, placement: DetachedPages, place: Place, counters: dict[str, int], listed: dict[str, int]
) -> LostWrites | None:
    """`counters` has the AUTOINCREMENT counters that can be read, and `listed` the highest id in a table's indexes."""
    found = LostWrites(database, place, counters)
    if any(_signs_in_tables(found, placement)) or (found.is_store and any(_signs_about_messages(found))):
        return found
    if database.pages.log.damaged_frames:
        return None  # the WAL says which pages are stale, and stale_pages.py goes by that
    hints = sum(_hints(found, listed))
    # One accident can break an index or swap two pages, but it does not set the freelist back as well.
    found.is_certain = bool(hints) and (hints > _HINTS_OF_ONE_ACCIDENT or found.header_is_stale)
    return found if hints else None


def _hints(found: LostWrites, listed: dict[str, int]) -> Iterator[bool]:
    """Contradictions that other damage can cause too."""
    survey, schema = found.database.survey, found.database.schema
    with_rows = {*search.INLINE_COPIES, _SIZES}
    for table in data_tables(schema):
        with_rows.update([table.name], (index.name for index in table.indexes))
        own = survey.trees[table.name]
        lists = [survey.trees[index.name] for index in table.indexes if not index.partial]
        if table.name == MESSAGES and found.search_is_current and not own.intact and _SIZES in survey.trees:
            lists.append(survey.trees[_SIZES])
        counts = {tree.cell_count for tree in (own, *lists) if tree.intact}
        yield len(counts) > 1 or any(count < own.cell_count for count in counts)
        if table.name in listed:
            yield listed[table.name] > found.counters.get(table.name, HIGHEST)
            yield any(tree.intact for tree in lists) and 0 < listed[table.name] < _reach(own)
    misplaced = {fault.owner for fault in survey.faults if fault.reason in _MISPLACED}
    yield not misplaced.isdisjoint(with_rows)
    if found.is_store:
        yield bool(misplaced) and found.counters.get(MESSAGES, 0) > _reach(survey.trees[MESSAGES])
        own, sizes = survey.trees[MESSAGES], survey.trees.get(_SIZES)
        if found.search_is_current and not own.holes and (survey.faults or any(survey.unclaimed())):
            yield found.highest_in_trees() > _reach(own)
        if found.search_is_current and sizes and sizes.intact and sizes.cell_count < own.cell_count:
            # Search may just be incomplete, but not if the sessions do without those messages too.
            yield 0 < structure.counted_messages(found.database) <= sizes.cell_count
        # Each counted message took an id. In a file that is sound otherwise, the counts may simply be wrong.
        if survey.faults or any(survey.unclaimed()):
            yield structure.counted_messages(found.database) > found.counters.get(MESSAGES, HIGHEST)


def _signs_in_tables(found: LostWrites, placement: DetachedPages) -> Iterator[bool]:
    survey = found.database.survey
    refused = found.place(placement.unplaced)
    for name in (table.name for table in data_tables(found.database.schema) if not table.without_rowid):
        tree, holes = survey.trees[name], rowids.joined(survey.trees[name].holes)
        leaves = [leaf for each in (placement, refused) for leaf in each.leaves.get(name, ()) if leaf.sound]
        yield max(_reach(tree), _last_of(leaves)) > found.counters.get(name, HIGHEST)
        # Damage to a parent leaves a hole where its leaves belong. A stale parent leaves none.
        yield survey.freelist_sound and any(not rowids.within(holes, leaf.last) for leaf in leaves)


def _signs_about_messages(found: LostWrites) -> Iterator[bool]:
    survey = found.database.survey
    table, counter = survey.trees[MESSAGES], found.counters.get(MESSAGES)
    yield found.ends_in_blank_pages
    yield bool(found.unreachable or structure.counted_but_absent(found.database))
    if not found.search_is_current:
        return
    is_sound = not (survey.faults or survey.past_the_header() or any(survey.unclaimed()))
    # Search keeps a message that was deleted while its triggers were off, but the sessions do not count it.
    if not table.holes and found.highest_in_trees() > _reach(table):
        yield structure.counted_messages(found.database) > table.cell_count
    if counter is None or (is_sound and _is_a_stray_entry(found, counter)):
        return
    yield found.highest_in_trees() > counter
    yield found.search_knows_more_than(counter, ())
    # In a sound file, a free page of search may be left from another table, or from before the counter was reset.
    if not is_sound:
        yield found.search_knows_more_than(counter, chain(survey.unclaimed(), survey.past_the_header(), survey.free))
        yield found.counter_is_stale


def _is_a_stray_entry(found: LostWrites, counter: int) -> bool:
    """Whether just one search index has a later id, and agrees with itself. Something wrote to that index alone."""
    trees = found.database.survey.trees
    sizes = {family: trees[f"{family}_docsize"] for family in search.FAMILIES if f"{family}_docsize" in trees}
    ahead = [family for family, tree in sizes.items() if _reach(tree) > counter]
    return len(ahead) == 1 < len(sizes) and found.search_total(ahead[0]) == sizes[ahead[0]].cell_count


def _reach(tree: Tree) -> int:
    """Returns the highest id that a tree shows. A parent points to no page unless there was a row for it."""
    return max([_last_of(tree.leaves), *(low for low, _ in tree.holes if low < FIRST_SEGMENT)])


def _last_of(leaves: Iterable[Leaf]) -> int:
    # A stale pointer can lead to search's blocks, whose ids are no row's.
    return max((leaf.last for leaf in leaves if leaf.sound and leaf.last < FIRST_SEGMENT), default=0)
