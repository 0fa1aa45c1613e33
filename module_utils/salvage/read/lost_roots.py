"""Finds the root pages of tables and indexes whose definitions were borrowed from another copy, the donor.

The donor's page numbers are only right for a file with the same history. An upgrade, a VACUUM or a lean snapshot moves
them, and a wrong root would give a table another table's rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ...hermes import search
from ...hermes.tables import MESSAGES, could_be_key, is_store
from ...sqlitefile.btree import INDEX_INTERIOR, INDEX_LEAF, TABLE_INTERIOR, TABLE_LEAF, Node
from ...sqlitefile.database import Database, fits_index, fits_table
from ...sqlitefile.record import MalformedRecord, decode, decode_torn
from ...sqlitefile.schema import SEQUENCE, Index, Schema, Table
from ...sqlitefile.survey import Fits, Survey
from ...writer.blueprint import is_derived

_SAMPLE = 8
# With more candidate trees than this, they are the table's detached leaves, which are placed one by one.
_MOST_RIVALS = 32


class _Stray(NamedTuple):
    """A sound page that nothing points to, with some records from both ends of the tree under it."""

    root: int
    is_table: bool
    records: list[list[Any]]


class RootFinder:
    """Corrects the `guessed` root pages in `schema`, to 0 if they are not found."""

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
        inner = (page for page in self._loose if self._kind(page) in (TABLE_INTERIOR, INDEX_INTERIOR))
        nodes = (node for node in map(self._pages.node, inner) if node and node.sound)
        return {child for node in nodes for child in (node.right, *(cell.child for cell in node.cells))}

    def _kind(self, page: int) -> int:
        return int.from_bytes(self._pages.page(page)[:1], "big")

    def _look_at(self, page: int) -> _Stray | None:
        is_node = self._kind(page) in (TABLE_INTERIOR, INDEX_INTERIOR, TABLE_LEAF, INDEX_LEAF)
        node = self._pages.node(page) if is_node else None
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
