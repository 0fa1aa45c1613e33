"""A database read from its pages alone: its schema, and the survey of its trees."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from . import btree
from .btree import TABLE_LEAF, Node
from .pages import PageFile
from .rows import Row, rows_on
from .schema import ABSURD_ID, SCHEMA_TABLE, SEQUENCE, Index, Schema, SchemaEntry, Table
from .survey import Fits, Survey

_ENTRY_TYPES = ("table", "index", "view", "trigger")


class Database:
    def __init__(self, pages: PageFile) -> None:
        self.pages = pages
        self.garbled_entries = 0
        self._recent = lru_cache(16)(pages.node)
        # The schema is read apart from the full survey because most callers need only the schema, which is quick.
        self._outline = Survey(pages)
        tree = self._outline.walk(SCHEMA_TABLE.name, 1, True, fits_table(SCHEMA_TABLE))
        self.schema_pages = {leaf.page for leaf in tree.leaves}  # detached and overflow pages are added later
        entries = list(self._entries(pages.nodes(tree.leaves.pages)))
        self.schema_has_holes = bool(tree.holes or self.garbled_entries)
        if tree.holes:
            entries += self._detached_entries(set(entries), tree.unreadable)
        self.schema = Schema(entries)

    @property
    def schema_intact(self) -> bool:
        return not (self.schema_has_holes or self.schema.rejected or self.schema.duplicates)

    @cached_property
    def survey(self) -> Survey:
        return self.survey_with(self.schema)

    def survey_with(
        self,
        schema: Schema,
        *,
        guessed: Iterable[str] = (),
        only: Container[str] | None = None,
        by: Survey | None = None,
    ) -> Survey:
        """Walks every tree, or `only` some. Trees whose root is `guessed` go last, and get only unclaimed pages. `by`
        is a fresh survey of another class to do the walking."""
        survey = by or Survey(self.pages)
        survey.walk(SCHEMA_TABLE.name, 1, True, fits_table(SCHEMA_TABLE))
        trees = [
            (table.name, table.root, not table.without_rowid, fits_table(table)) for table in schema.tables.values()
        ]
        trees += [
            (index.name, index.root, False, fits_index(table, index))
            for table in schema.tables.values()
            for index in table.indexes
        ]
        last = set(guessed)
        for name, root, is_table, fits in sorted(trees, key=lambda tree: tree[0] in last):
            if only is None or name in only:
                survey.walk(name, 0 if name in last and survey.is_node(root) else root, is_table, fits)
        survey.finish()
        return survey

    def edge_rows(self, name: str, *, last: bool = False) -> list[Row] | None:
        """Returns the rows on a table's first or last leaf, without a survey. None if the path to it is damaged."""
        table = self.schema.tables.get(name)
        node = self.edge(table.root, last=last) if table else None
        return list(self.rows_on(node, name)) if node else None

    def row(self, name: str, rowid: int) -> Row | None:
        """Looks up one row by its rowid, without a survey."""
        table = self.schema.tables[name]
        return self.row_under(table.root, table, rowid)

    def row_under(self, root: int, table: Table, rowid: int) -> Row | None:
        node = self.leaf_for(root, rowid)
        return next((row for row in rows_on(self._outline, node, table) if row.rowid == rowid), None) if node else None

    def row_near(self, name: str, rowid: int) -> Row | None:
        """Returns the row with this rowid, or else a neighbour on the leaf where it would be."""
        node = self.leaf_for(self.schema.tables[name].root, rowid)
        if not node or not node.cells:
            return None
        cell = next((cell for cell in node.cells if cell.rowid >= rowid), node.cells[-1])
        return next(self.rows_on(node._replace(cells=[cell]), name))

    def rows_on(self, node: Node, name: str) -> Iterator[Row]:
        return rows_on(self._outline, node, self.schema.tables[name])

    def edge(self, root: int, *, last: bool) -> Node | None:
        return self._descend(root, lambda node: node.right if last or not node.cells else node.cells[0].child)

    def leaf_for(self, root: int, rowid: int) -> Node | None:
        return self._descend(
            root, lambda node: next((cell.child for cell in node.cells if rowid <= cell.rowid), node.right)
        )

    def _descend(self, root: int, choose: Callable[[Node], int]) -> Node | None:
        node = self._recent(root)
        for _ in range(40):
            if not node or not node.sound or node.is_leaf:
                break
            node = self._recent(choose(node))
        return node if node and node.sound and node.is_leaf else None

    def small_table(self, name: str, schema: Schema | None = None) -> list[Row] | None:
        """Returns all rows of one table, without a survey of the others. None unless every row can be read."""
        table = (schema or self.schema).tables.get(name)
        if not table:
            return None
        survey = Survey(self.pages)
        tree = survey.walk(name, table.root, not table.without_rowid, fits_table(table))
        rows = [row for node in self.pages.nodes(tree.leaves.pages) for row in rows_on(survey, node, table)]
        return rows if tree.intact and all(row.values for row in rows) else None

    def pairs(self, name: str, schema: Schema | None = None) -> dict[Any, Any] | None:
        """Returns a table of names and values as a dict, or None unless every row can be read."""
        rows = self.small_table(name, schema)
        return None if rows is None else {row.values[0]: row.values[1] for row in rows if len(row.values) > 1}

    def counters(self, schema: Schema | None = None) -> dict[str, int] | None:
        """Returns the AUTOINCREMENT counters, without those that hold garbage. None if they cannot be read."""
        pairs = self.pairs(SEQUENCE, schema)
        real = ((name, value) for name, value in (pairs or {}).items() if isinstance(value, int) and value < ABSURD_ID)
        return None if pairs is None else {name: value for name, value in real if isinstance(name, str)}

    def sequence(self, table: str) -> int | None:
        """The highest id that an AUTOINCREMENT table has ever given out, if that can be read."""
        counters = self.pairs(SEQUENCE)
        value = None if counters is None else counters.get(table, 0)
        return value if isinstance(value, int) else None

    def _entries(self, nodes: Iterable[Node]) -> Iterator[SchemaEntry]:
        for node in nodes:
            for row in rows_on(self._outline, node, SCHEMA_TABLE):
                if _is_entry(row):
                    yield SchemaEntry(*row.values)
                else:
                    self.garbled_entries += 1

    def _detached_entries(self, known: set[SchemaEntry], unreadable: list[int]) -> list[SchemaEntry]:
        """Returns the entries on schema pages that can no longer be reached from page 1."""
        self._outline.finish()
        nodes = [btree.carve(self.pages.page(number), number, self.pages.usable) for number in unreadable]
        marker = "CREATE ".encode(self.pages.header.encoding)
        for number in self._outline.unclaimed():
            data = self.pages.page(number)
            if data[:1] == bytes([TABLE_LEAF]) and marker in data:
                nodes.extend(self.pages.nodes([number]))
        found: list[tuple[int, SchemaEntry]] = []
        for node in nodes:
            rows = [row for row in rows_on(self._outline, node, SCHEMA_TABLE) if _is_entry(row)]
            if rows and node.sound:
                self.schema_pages.add(node.number)
                self._outline.adopt(node)
            found += [(row.rowid, SchemaEntry(*row.values)) for row in rows]
        self.schema_pages.update(page for page, _ in self._outline.overflow_pages())
        # ALTER TABLE only lengthens a statement, so of two versions the longer is the newer.
        found.sort(key=lambda pair: (pair[0], -len(pair[1].sql or "")))
        return [entry for _, entry in found if entry not in known]


def schema_of(path: str) -> Schema:
    with PageFile(path) as pages:
        return Database(pages).schema


def fits_table(table: Table) -> Fits:
    def fits(types: tuple[type, ...]) -> bool:
        misfits = table.misfits(types)
        return misfits is not None and not misfits[0]

    return fits


def fits_index(table: Table, index: Index) -> Fits:
    texts = [
        at
        for at, name in enumerate(index.columns)
        if name in table.position and table.columns[table.position[name]].affinity == "TEXT"
    ]

    def fits(types: tuple[type, ...]) -> bool:
        if len(types) != index.width or not (table.without_rowid or types[-1] is int):
            return False
        return not any(types[at] in (int, float) for at in texts)

    return fits


def _is_entry(row: Row) -> bool:
    if not row.values or row.flaw:
        return False
    kind, name, table, root, sql = row.values
    texts = (name, table, "" if sql is None else sql)
    return kind in _ENTRY_TYPES and isinstance(root, int) and all(isinstance(value, str) for value in texts)
