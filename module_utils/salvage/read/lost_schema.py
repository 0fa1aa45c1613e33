"""Completes a damaged schema with definitions from a donor: an older copy, or an empty store made by Hermes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ...hermes import releases, search, tables
from ...sqlitefile.btree import sound_table_leaf
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import MalformedRecord, storage_types
from ...sqlitefile.schema import Column, Schema, SchemaEntry, Table, with_columns
from .lost_roots import RootFinder

# With fewer columns than this, a table's records cannot be recognised by their types alone.
_DISTINCTIVE = 8
_NAMELESS = "recovered_column_"


class Completed(NamedTuple):
    schema: Schema
    guessed: set[str]  # trees whose root page number comes from a donor
    doubts: list[str]


def complete(database: Database, donors: Iterable[Schema]) -> Completed:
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
    return Completed(schema, guessed, doubts)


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
