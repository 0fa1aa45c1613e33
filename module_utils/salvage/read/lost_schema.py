"""Completes a damaged schema with definitions from a donor: an older copy, or an empty store made by Hermes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ...hermes import releases, search, tables
from ...hermes.tables import MESSAGES, could_be_key, is_store
from ...sqlitefile.btree import INDEX_INTERIOR, TABLE_INTERIOR, Node, sound_table_leaf
from ...sqlitefile.database import Database, fits_index, fits_table
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import MalformedRecord, decode, decode_torn, storage_types
from ...sqlitefile.schema import SEQUENCE, Column, Index, Schema, SchemaEntry, Table, with_columns
from ...sqlitefile.survey import Fits, Survey
from ...writer.blueprint import is_derived

# With fewer columns than this, a table's records cannot be recognised by their types alone.
_DISTINCTIVE = 8
_NAMELESS = "recovered_column_"

_SAMPLE = 8
# With more candidate trees than this, they are the table's detached leaves, which are placed one by one.
_MOST_RIVALS = 32


def complete(database: Database, donors: Iterable[Schema]) -> tuple[Schema, set[str], list[str]]:
    """Returns the schema, the trees whose root page number comes from a donor, and the doubts that remain."""
    donors = list(donors)
    own = database.schema
    entries = [*own.entries.values()]
    # A garbled entry still gives its root page, and an entry rejected because its table is lost may be intact.
    known_roots = {entry.name: entry.root for entry in own.rejected}
    guessed: set[str] = set()
    moved = False  # True if a donor has some tree at a different root page
    for donor in donors:
        known = {(entry.type, entry.name) for entry in entries}
        own_tables = {entry.table for entry in (*entries, *own.rejected)}
        if own_tables and own_tables.isdisjoint(donor.tables):
            continue  # another kind of database
        lent_before = len(guessed)
        for entry in donor.entries.values():
            # If the schema has no holes, only garbled entries are lost. The donor's other objects were dropped.
            lost = database.schema_has_holes or entry.name in known_roots
            if lost and (entry.type, entry.name) not in known and _can_be_lent(entry, donor):
                entries.append(entry._replace(root=known_roots.get(entry.name, entry.root)))
                if entry.name not in known_roots:
                    guessed.add(entry.name)
        moved |= len(guessed) > lent_before and _has_other_roots(donor, own)
    names = {entry.name for entry in entries}
    # The donors may use external-content search while this file uses inline search.
    if database.schema_has_holes and guessed and tables.is_store(Schema(entries)):
        copies = [each for each in search.inline_copies() if each.name not in names]
        entries += copies
        guessed.update(entry.name for entry in copies)
    schema = Schema([*entries, *own.rejected])
    borrowed = (table for name, table in schema.tables.items() if name not in own.tables)
    lent = [table for table in borrowed if len(table.columns) >= _DISTINCTIVE]
    shapes = _record_shapes(database.pages) if lent else Counter()
    layouts = {table.name: _best_layout(table, donors, shapes) for table in lent}
    for at, entry in enumerate(entries):
        if entry.type == "table" and entry.name in layouts:
            entries[at] = with_columns(entry, schema.tables[entry.name], layouts[entry.name])
    schema, doubts = Schema([*entries, *own.rejected]), []
    for name, columns in layouts.items():
        # Rows are written by column name, so only the reader needs the column order.
        schema.tables[name] = dataclasses.replace(schema.tables[name], columns=columns)
        nameless = [column.name for column in columns if column.name.startswith(_NAMELESS)]
        if nameless:
            doubts.append(f"No copy names the last columns of {name}. Their values are in {', '.join(nameless)}.")
    if guessed:
        RootFinder(database, schema, guessed).settle(moved=moved)
    return schema, guessed, doubts


def _has_other_roots(donor: Schema, own: Schema) -> bool:
    ours = {entry.name: entry.root for entry in (*own.rejected, *own.entries.values()) if entry.root}
    return any(ours.get(name, entry.root) != entry.root for name, entry in donor.entries.items())


def _best_layout(table: Table, donors: list[Schema], shapes: Counter[tuple[type, ...]]) -> list[Column]:
    """Returns the column order that fits the records best. Upgrades since the donor may have changed the columns."""
    known = {column.name: column for column in table.columns}
    for donor in donors:
        if table.name in donor.tables:
            for column in donor.tables[table.name].columns:
                known.setdefault(column.name, column)

    def layout(names: list[str]) -> list[Column]:
        return [known.get(name) or releases.added_later(name) for name in names]

    def fitting(names: list[str]) -> list[tuple[type, ...]]:
        trial = dataclasses.replace(table, columns=layout(names))
        return [each for each in shapes if len(each) >= _DISTINCTIVE and trial.misfits(each[: len(names)]) == ((), 0)]

    def width(names: list[str]) -> int:
        return max(map(len, fitting(names)), default=0)

    orders = [*releases.orders_of(table.name, list(known)), list(table.position)]
    # Use a later release's column names only if the records have them all: one extra column may be a plugin's.
    later = (order for order in releases.known_orders(table.name) if tables.is_hermes_own(table))
    orders += [order for order in later if set(order) > known.keys() and width(order) >= len(order)]
    best = max(
        orders, key=lambda names: (sum(shapes[shape] for shape in fitting(names)), min(len(names), width(names)))
    )
    widest = width(best)
    columns = [each for at, each in enumerate(layout(best)) if at < widest or each.name in table.position]
    return columns + [Column(f"{_NAMELESS}{at + 1}", "", False, None, False) for at in range(len(columns), widest)]


def _record_shapes(pages: PageFile) -> Counter[tuple[type, ...]]:
    shapes: Counter[tuple[type, ...]] = Counter()
    for number in range(2, pages.count + 1):
        node = sound_table_leaf(pages.page(number), number, pages.usable)
        if node and node.cells:
            with suppress(MalformedRecord):
                shapes[storage_types(node.local_payload(node.cells[-1]), node.cells[-1].size)] += 1
    return shapes


def _can_be_lent(entry: SchemaEntry, donor: Schema) -> bool:
    """Search is rebuilt, so only its shadow tables are borrowed, to recognise their pages."""
    return not search.is_search(entry.name, donor) or (entry.type == "table" and not entry.module)


class _Stray(NamedTuple):
    """A sound page that nothing points to, with some records from both ends of the tree under it."""

    root: int
    is_table: bool
    records: list[list[Any]]


class RootFinder:
    """Corrects the `guessed` root pages in `schema`, to 0 if they are not found.

    The donor's page numbers are only right for a file with the same history. An upgrade, a VACUUM or a lean snapshot
    moves them, and a wrong root would give a table another table's rows.
    """

    def __init__(self, database: Database, schema: Schema, guessed: set[str]) -> None:
        self._database, self._pages, self._schema, self._guessed = database, database.pages, schema, guessed
        self._survey = database.survey_with(schema, only=schema.entries.keys() - guessed)
        self._loose = set(self._survey.unclaimed()) - database.schema_pages
        self._roots = self._loose - self._children()

    @cached_property
    def _strays(self) -> dict[int, _Stray]:
        """The unattached trees that have not been assigned to a table or an index, by root page."""
        return {stray.root: stray for stray in map(self._look_at, sorted(self._roots)) if stray}

    def settle(self, *, moved: bool) -> None:
        """`moved` means that the file's other roots differ from a donor's."""
        if moved or self._contradicts_a_guess():
            # Tables with more columns choose first, since their rows are easier to recognise.
            tables = sorted(self._schema.tables.values(), key=lambda table: -len(table.columns))
            tables.sort(key=lambda table: (is_derived(table.name, self._schema), table.name != SEQUENCE))
            for table in tables:
                self._assign(table)
        self._find_inline_copies()

    def _contradicts_a_guess(self) -> bool:
        """Whether any guessed root page is provably wrong. A destroyed page proves nothing either way."""
        for table in self._schema.tables.values():
            trees: list[Table | Index] = [table, *table.indexes]
            for tree in (each for each in trees if each.name in self._guessed and each.root):
                if tree.root <= self._pages.count and tree.root not in self._roots:
                    return True
                stray = self._look_at(tree.root)
                if stray and not self._may_be(stray, table, tree):
                    return True
        return False

    def _find_inline_copies(self) -> None:
        """Find the inline search tables by their text, since any two-column table has the same shape. Drop a definition
        that matches no page, or it would claim the rows of such a table."""
        schema = self._schema
        names = [name for name in search.INLINE_COPIES if name in self._guessed and name in schema.tables]
        lacking = [schema.tables[name] for name in names if not schema.tables[name].root]
        if not lacking or not is_store(schema) or not self._database.edge(schema.tables[MESSAGES].root, last=False):
            return
        taken = {table.root for table in schema.tables.values()}
        found = [root for root, stray in self._strays.items() if root not in taken and self._holds_messages(stray)]
        if len(found) <= len(lacking):
            for table in lacking:
                if found:
                    table.root = found.pop(0)
                else:
                    del schema.tables[table.name], schema.entries[table.name]

    def _holds_messages(self, stray: _Stray) -> bool:
        if not stray.is_table or any(len(values) != 2 for values in stray.records):
            return False
        messages, leaf = self._schema.tables[MESSAGES], self._database.edge(stray.root, last=False)
        if leaf:
            for cell in leaf.cells:
                message = self._database.row_under(messages.root, messages, cell.rowid)
                texts = search.inline_texts(dict(zip(messages.position, message.values))) if message else []
                with suppress(MalformedRecord):
                    if decode(self._survey.payload(leaf, cell), self._pages.header.encoding)[-1] in texts:
                        return True
        return False

    def _assign(self, table: Table) -> None:
        rivals = [table.root]
        if table.name in self._guessed:
            rivals = [root for root, stray in self._strays.items() if self._suits(stray, table)]
            table.root = self._choose(table, rivals)
            self._strays.pop(table.root, None)
        for index in (each for each in table.indexes if each.name in self._guessed):
            if table.root and not index.partial:
                index.root = self._index_of(table, table.root, index)
            elif not any(self._agrees(table, root, index, index.root) for root in rivals[:_MOST_RIVALS]):
                index.root = 0
            self._strays.pop(index.root, None)

    def _choose(self, table: Table, rivals: list[int]) -> int:
        """Returns the table's root, or 0. An index must list the same rows, so a subtree cannot pass for the whole."""
        if len(rivals) > _MOST_RIVALS or table.without_rowid:
            return 0
        complete = [index for index in table.indexes if not index.partial and None not in index.columns]
        complete = [index for index in complete if index.columns == table.key] or complete
        if complete:
            rivals = [root for root in rivals if any(self._index_of(table, root, index) for index in complete)]
        elif table.name != SEQUENCE:
            rivals = [root for root in rivals if root == table.root and len(rivals) == 1]
        return table.root if table.root in rivals else rivals[0] if len(rivals) == 1 else 0

    def _index_of(self, table: Table, root: int, index: Index) -> int:
        if index.name in self._guessed:
            fitting = (each.root for each in self._strays.values() if self._may_be(each, table, index))
            rivals = sorted(fitting, key=lambda page: page != index.root)[:_MOST_RIVALS]
        else:
            rivals = [index.root]
        agreeing = [page for page in rivals if self._agrees(table, root, index, page)]
        rows = self._count(root, True, fits_table(table)) if agreeing else None
        found = (page for page in agreeing if self._count(page, False, fits_index(table, index)) == rows)
        return next(found, 0) if rows else 0

    def _agrees(self, table: Table, root: int, index: Index, page: int) -> bool:
        """Whether the entries under `page` are those of the rows under `root`. NULLs alone prove nothing."""
        stray = self._look_at(page)
        if not stray or table.without_rowid or not self._may_be(stray, table, index):
            return False
        places = [(place, table.position[name]) for place, name in enumerate(index.columns) if name in table.position]
        pairs = []
        for entry in stray.records:
            row = self._database.row_under(root, table, entry[-1]) if isinstance(entry[-1], int) else None
            if row and row.values:
                pairs += [(entry[place], row.values[at]) for place, at in places]
        return any(said is not None for said, _ in pairs) and all(said == value for said, value in pairs)

    def _may_be(self, stray: _Stray, table: Table, tree: Table | Index) -> bool:
        if isinstance(tree, Index):
            return not stray.is_table and _most(stray, fits_index(table, tree))
        keys_fit = not stray.records or any(_has_key(table, values) for values in stray.records)
        return stray.is_table != table.without_rowid and keys_fit and _most(stray, fits_table(table))

    def _suits(self, stray: _Stray, table: Table) -> bool:
        if not stray.records or not self._may_be(stray, table, table):
            return False
        if table.name == SEQUENCE:
            return any(values[0] in self._schema.tables for values in stray.records)
        # An index will confirm the choice later. Without one, the records must fit the column types exactly.
        return bool(table.indexes) or _most(stray, lambda types: table.misfits(types) == ((), 0))

    def _count(self, root: int, is_table: bool, fits: Fits) -> int | None:
        tree = Survey(self._pages).walk("", root, is_table, fits)
        return tree.cell_count if tree.intact else None

    def _children(self) -> set[int]:
        kinds = bytes([TABLE_INTERIOR]), bytes([INDEX_INTERIOR])
        inner = (page for page in self._loose if self._pages.page(page).startswith(kinds))
        nodes = (node for node in self._pages.nodes(inner) if node.sound)
        return {child for node in nodes for child in (node.right, *(cell.child for cell in node.cells))}

    def _look_at(self, page: int) -> _Stray | None:
        node = self._pages.node(page) if page > 1 else None  # page 1 is the schema's
        if not node or not node.sound:
            return None
        ends = (self._database.edge(page, last=last) for last in ((False,) if node.is_leaf else (False, True)))
        return _Stray(page, node.is_table, [values for leaf in ends if leaf for values in self._records(leaf)])

    def _records(self, leaf: Node) -> Iterable[list[Any]]:
        encoding = self._pages.header.encoding
        for cell in leaf.cells[:: max(1, len(leaf.cells) // _SAMPLE)]:
            with suppress(MalformedRecord):
                if leaf.is_table:
                    yield decode_torn(leaf.local_payload(cell), cell.size, encoding)
                else:
                    yield decode(self._survey.payload(leaf, cell), encoding)


def _has_key(table: Table, values: list[Any]) -> bool:
    """Where the first column is a key but not the rowid, a NULL there marks the row of another table."""
    needs_value = not table.rowid_column and table.columns[0].name in table.key
    return could_be_key(table.name, values[0]) and not (needs_value and values[0] is None)


def _most(stray: _Stray, fits: Fits) -> bool:
    fitting = sum(fits(tuple(map(type, values))) for values in stray.records)
    return 2 * fitting > len(stray.records) or not stray.records
