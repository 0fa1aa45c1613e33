"""Assigns detached pages, which no B-tree points to, back to their tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ...hermes.tables import could_be_key
from ...sqlitefile.btree import TABLE_LEAF, Node
from ...sqlitefile.leaves import Leaf
from ...sqlitefile.record import MalformedRecord, NoneType, storage_types
from ...sqlitefile.rows import Row, rows_on
from ...sqlitefile.schema import Schema, Table
from ...sqlitefile.survey import Survey
from ...writer.blueprint import is_derived
from .index_evidence import IndexEvidence
from .rowids import Span, joined, within

Shape = tuple[type, ...]  # the storage types of a record's values
EvidenceFor = Callable[[Table], IndexEvidence]
HeldBefore = Callable[[str, Row], bool]  # whether an older copy of a table has a row

_CELLS_CHECKED = 8


@dataclass
class DetachedPages:
    leaves: dict[str, list[Leaf]] = field(default_factory=dict)
    unplaced: list[int] = field(default_factory=list)  # leaves with rows that fit no table, or several
    unexplained: list[int] = field(default_factory=list)  # pages whose former content is unknown


def place(
    survey: Survey,
    schema: Schema,
    schema_pages: set[int],
    evidence: EvidenceFor,
    held_before: HeldBefore,
    by_shape: Iterable[int] | None = None,
) -> DetachedPages:
    """Places the unclaimed pages, or else the pages in `by_shape`. Those need neither a hole in a tree nor the word of
    an index, which may both be out of date."""
    placement = DetachedPages()
    derived = {name for name in schema.tables if is_derived(name, schema) or name.startswith("sqlite_stat")}
    holes = {name: joined(survey.trees[name].holes) for name in schema.tables}
    firsts: set[tuple[str, int]] = set()
    nodes = set()
    strict = by_shape is None
    for number in list(survey.unclaimed() if by_shape is None else by_shape):
        node = survey.pages.node(number)
        if node is None or not (node.sound or (node.kind == TABLE_LEAF and node.cells)):
            continue
        if strict:
            survey.adopt(node)
        if node.sound:
            nodes.add(number)
        if number in schema_pages or not node.cells or (node.is_table and not node.is_leaf):
            continue
        rowids = [cell.rowid for cell in node.cells]
        shapes = _shapes(node)
        scores = {}
        for name, table in schema.tables.items():
            indexes = None if name in derived else evidence
            if score := _score(survey, node, shapes, table, holes[name], indexes, strict):
                scores[name] = score
        best = [name for name, score in scores.items() if score == max(scores.values())]
        if best and derived.issuperset(best):
            # Both inline indexes hold the same text, so a leaf fits either. Give each index only one copy of it.
            best = [min(best, key=lambda name: (name, rowids[0]) in firsts)]
            firsts.add((best[0], rowids[0]))
        if len(best) > 1:
            rows = {name: rows_on(survey, node, schema.tables[name]) for name in best}
            best = [name for name in best if any(held_before(name, row) for row in rows[name])] or best
        if len(best) == 1 and (node.is_table or not _could_be_an_index(survey, schema, node)):
            placement.leaves.setdefault(best[0], []).append(Leaf(min(rowids), max(rowids), number, node.sound))
        elif node.is_table or not derived.issuperset(best):
            placement.unplaced.append(number)
    pointed_to = {page for tree in survey.trees.values() for page in tree.unreadable}
    placement.unexplained = [page for page in survey.unclaimed() if page not in nodes and page not in pointed_to]
    return placement


def _shapes(node: Node) -> list[Shape]:
    shapes = []
    for cell in node.cells:
        with suppress(MalformedRecord):
            shapes.append(storage_types(node.local_payload(cell), cell.size))
    return shapes


def _score(
    survey: Survey,
    node: Node,
    shapes: list[Shape],
    table: Table,
    holes: list[Span],
    evidence: EvidenceFor | None,
    strict: bool,
) -> tuple[int, ...] | None:
    """Returns how well a page fits a table, most important criterion first, or None if it cannot belong to it."""
    if table.without_rowid == node.is_table or (table.without_rowid and not holes):
        return None
    fitting = odd = full = typed = 0
    for types in shapes:
        misfits = table.misfits(types)
        if misfits and not misfits[0]:
            fitting += 1
            odd += misfits[1]
            full += len(types) == len(table.columns)
            typed += sum(bool(column.affinity) and kind is not NoneType for column, kind in zip(table.columns, types))
    if not fitting:
        return None
    doubtful = odd * 2 > fitting or (node.sound and fitting * 2 <= len(node.cells))
    if table.without_rowid:
        return None if odd or doubtful else (0, 1, 0, full, typed)
    agree = differ = 0
    if evidence:
        for row in rows_on(survey, node._replace(cells=node.cells[:_CELLS_CHECKED]), table):
            if row.values:
                match = evidence(table).compare(row)
                agree += bool(match.agreeing and not match.disputed)
                differ += not could_be_key(table.name, row.values[0])
                differ += strict and bool(
                    (match.denying and not match.listing) or (match.disputed and not match.vouched)
                )
    if not strict:
        return (bool(agree), -odd, full, typed) if agree or not (differ or doubtful) else None
    in_hole = any(within(holes, cell.rowid) for cell in (node.cells[0], node.cells[-1]))
    # Unless an index confirms it, the page must fill a hole or extend the tree, and have no odd values.
    if not agree and (differ or doubtful or not (in_hole or _beyond_the_tree(survey, node, table))):
        return None
    return bool(agree), in_hole, -odd, full, typed


def _beyond_the_tree(survey: Survey, node: Node, table: Table) -> bool:
    """Whether the leaf comes after the tree's last one. A stale interior page orphans the newest leaves."""
    leaves = survey.trees[table.name].leaves
    return bool(leaves) and node.cells[0].rowid > max(leaves[-1].last, leaves[0].last)


def _could_be_an_index(survey: Survey, schema: Schema, node: Node) -> bool:
    """Rows of a WITHOUT ROWID table look like index entries, and must not be taken from an index."""
    try:
        types = storage_types(node.local_payload(node.cells[0]), node.cells[0].size)
    except MalformedRecord:
        return True
    return any(
        tree.holes and tree.name not in schema.tables and not tree.is_table and tree.fits(types)
        for tree in survey.trees.values()
    )
