"""The rows that changed between two states of one file, found by comparing pages, and applying them."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Callable, Container
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple

from ..hermes import search, tables
from ..hermes.tables import LAYOUT_KEY, MESSAGES, META
from ..host import parallel
from ..rebuild import checks
from ..rebuild.blueprint import buildable_families, data_tables
from ..rebuild.builder import raise_sequences
from ..rebuild.connection import commit, connect
from ..rebuild.writer import Key, TableWriter
from ..sqlitefile.btree import TABLE_LEAF, first_record
from ..sqlitefile.database import Database, fits_table
from ..sqlitefile.leaves import PageSet
from ..sqlitefile.pages import PageFile
from ..sqlitefile.rows import Row, rows_on
from ..sqlitefile.schema import SEQUENCE, Entry, Schema, Table, create, quote
from ..sqlitefile.survey import Survey
from .witnesses import Witnesses


class NotApplicable(Exception):
    """The changes do not fit the store that they were meant for. It is as it was."""


@dataclass
class Changes:
    schema: Schema
    written: dict[str, dict[Key, Row]] = field(default_factory=dict)
    deleted: dict[str, list[Key]] = field(default_factory=dict)
    earlier: dict[str, dict[Key, Row]] = field(default_factory=dict)  # what was changed or deleted, as it was
    sequences: dict[str, int] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # why these may not be all the changes, or not real ones
    went_back: bool = False

    def counts(self) -> dict[str, dict[str, int]]:
        names = [name for name in self.written if self.written[name] or self.deleted[name]]
        return {name: {"written": len(self.written[name]), "deleted": len(self.deleted[name])} for name in names}


class Target(NamedTuple):
    connection: sqlite3.Connection
    schema: Schema


def between(before: Database, after: Database, left_out: Container[str] = ()) -> Changes:
    """Search, which is most of the file, is compared but never parsed."""
    changes = Changes(after.schema)
    if _definitions(before.schema) != _definitions(after.schema):
        changes.doubts.append("the schema changed")
    names = [table.name for table in data_tables(after.schema) if table.name not in left_out]
    with parallel.beside(lambda: before.pages.unlike(after.pages)) as comparing:
        old, new = (each.survey_with(each.schema, only={*names, SEQUENCE}) for each in (before, after))
    unlike = comparing.result()
    if _faults(old, names) != _faults(new, names) or before.pages.log.damaged_frames != after.pages.log.damaged_frames:
        changes.doubts.append("the damage changed")
    elif _detached_pages_changed(before, after, new, names, unlike):
        changes.doubts.append("a page outside the trees changed")
    counters = [each.pairs(SEQUENCE) or {} for each in (before, after)]
    changes.sequences = {name: value for name, value in counters[1].items() if isinstance(value, int)}
    changes.went_back = any(
        isinstance(value, int) and changes.sequences.get(name, value) < value for name, value in counters[0].items()
    )
    if changes.went_back:
        changes.doubts.append("the store went back to an earlier state")
    for leaf in [leaf for page, leaf in new.overflow_pages() if page in unlike]:
        unlike.add(leaf)
    for name in names:
        _compare(changes, after, old, new, name, before.schema.tables.get(name), unlike)
    return changes


def between_files(before: str, after: str, left_out: Container[str] = ()) -> Changes:
    """The same for two sound files of ours that have no page in common."""
    with ExitStack() as stack:
        old, new = (Database(stack.enter_context(PageFile(path))) for path in (before, after))
        changes = Changes(new.schema, sequences=new.pairs(SEQUENCE) or {})
        connections = [stack.enter_context(closing(connect(path))) for path in (before, after)]
        for table in (each for each in data_tables(new.schema) if each.name not in left_out):
            origin = old.schema.tables.get(table.name)
            _compare_rows(
                changes, TableWriter(connections[0], origin) if origin else None, TableWriter(connections[1], table)
            )
    return changes


def has_tables_of(path: str, other: str) -> bool:
    with PageFile(path) as ours, PageFile(other) as theirs:
        return {table.name for table in data_tables(Database(theirs).schema)} <= Database(ours).schema.tables.keys()


def _compare_rows(changes: Changes, old: TableWriter | None, new: TableWriter) -> None:
    table, name = new.table, new.table.name
    changes.written[name], changes.deleted[name], changes.earlier[name] = {}, [], {}
    for rowid, values in old.having() if old else ():
        assert old
        key, was = old.table.key_of(rowid, values), table.laid_out(values, old.table)
        now = new.get(key)
        if now != was and not _is_bookkeeping(name, key):
            changes.earlier[name][key] = Row(rowid, was, b"")
            changes.deleted[name] += [key] * (now is None)
    for rowid, values in new.having():
        key = table.key_of(rowid, values)
        if key in changes.earlier[name] or not ((old and old.get(key)) or _is_bookkeeping(name, key)):
            changes.written[name][key] = Row(rowid, values, b"")


def apply(
    changes: Changes, path: str, *, check_search: bool = True, adapt: Callable[[Changes, Target], Changes] | None = None
) -> Counter[str]:
    """Apply changes to a store of ours and verify them, in one transaction. Returns each table's growth.

    `adapt` makes them fit a store that is no plain copy of the state that they start from.
    """
    with PageFile(path) as pages:
        schema = Database(pages).schema
    with closing(connect(path)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
            changes = adapt(changes, Target(connection, schema)) if adapt else changes
            triggers = schema.of_type("trigger")
            # What the other triggers did to other rows is among the changes already.
            _drop(connection, [each for each in triggers if not search.is_search(each.name, schema)])
            growth = _write(connection, changes, schema)
            _drop(connection, triggers)
            for trigger in triggers:
                create(connection, trigger.sql or "")
            raise_sequences(connection, changes.sequences)
            problems = _check_references(connection, changes, schema)
            problems += _check_search(connection, changes, schema) if check_search else []
        except sqlite3.DatabaseError as error:
            problems = [checks.said(error)]
        if problems:
            raise NotApplicable(problems[0])
        commit(connection)
    return growth


def _definitions(schema: Schema) -> set[tuple[str, str | None]]:
    return {(name, entry.sql) for name, entry in schema.entries.items() if not search.is_search(entry.name, schema)}


def _faults(survey: Survey, names: list[str]) -> set[tuple[int, str]]:
    return {(fault.page, fault.owner) for fault in survey.faults if fault.owner in (*names, SEQUENCE)}


def _detached_pages_changed(
    before: Database, after: Database, survey: Survey, names: list[str], pages: PageSet
) -> bool:
    """A writer that still has a destroyed root page in its cache goes on writing to the leaves under it."""
    holed = [after.schema.tables[name] for name in names if survey.trees[name].holes]
    if before.schema_intact and not holed:
        return False
    for number in (each for each in pages if each > 1 and not survey.is_node(each)):
        if not before.schema_intact:
            return True
        for state in (before.pages, after.pages):
            data = state.page(number)
            types = first_record(data, state.usable)
            if types and any(_could_hold(table, data[0], types) for table in holed):
                return True
    return False


def _could_hold(table: Table, kind: int, types: tuple[type, ...]) -> bool:
    # Search writes all the time, and its records begin with the NULL that stands for a rowid.
    if (kind == TABLE_LEAF) == table.without_rowid or (types[0] is type(None) and not table.rowid_column):
        return False
    return fits_table(table)(types)


def _compare(
    changes: Changes, after: Database, old: Survey, new: Survey, name: str, earlier: Table | None, unlike: PageSet
) -> None:
    table = after.schema.tables[name]
    leaves = [set(survey.trees[name].leaves.pages) if name in survey.trees else set() for survey in (old, new)]
    same = {page for page in leaves[0] & leaves[1] if page not in unlike}
    gone = _rows(old, earlier or table, leaves[0] - same)
    written = changes.written[name] = {}
    changes.earlier[name] = dict(gone)
    for key, row in _rows(new, table, leaves[1] - same).items():
        previous = gone.pop(key, None)
        if previous and previous.payload == row.payload:
            continue
        if row.flaw:
            changes.doubts.append(f"a changed row of {name} {row.flaw}")
        elif not _is_bookkeeping(name, key):
            written[key] = row
    # In a tree with new damage, a row that is not there may be lost and not deleted.
    trusted = _faults(old, [name]) == _faults(new, [name]) and not changes.went_back
    changes.deleted[name] = [
        key for key, row in gone.items() if trusted and row.values and not _is_bookkeeping(name, key)
    ]
    if changes.deleted[name] and _still_indexed(after, table, list(gone.values())):
        changes.deleted[name] = []
        changes.doubts.append(f"rows of {name} are gone, but not from its indexes")


def _rows(survey: Survey, table: Table, pages: set[int]) -> dict[Key, Row]:
    rows = (row for node in map(survey.pages.node, sorted(pages)) if node for row in rows_on(survey, node, table))
    return {table.key_of(row.rowid, row.values) if row.values else (None, row.rowid): row for row in rows}


def _is_bookkeeping(table: str, key: Key) -> bool:
    return tables.is_search_bookkeeping(table, key) or (table, key) == (META, (LAYOUT_KEY,))


def _still_indexed(database: Database, table: Table, rows: list[Row]) -> bool:
    """A page that fell back to an older state looks like a deletion, until an index is asked."""
    full = [index for index in table.indexes if not index.partial]
    chosen = [index for index in full if index.columns == table.key][:1] or full[:1]
    narrowed = Table(table.name, table.root, table.columns, table.key, table.rowid_column, table.without_rowid, chosen)
    survey = database.survey_with(database.schema, only={index.name for index in chosen})
    with closing(sqlite3.connect("")) as scratch:
        witnesses = Witnesses(survey, narrowed, scratch)
        return any(witnesses.hear(row).agreeing for row in rows if row.values)


def _drop(connection: sqlite3.Connection, triggers: list[Entry]) -> None:
    for trigger in triggers:
        connection.execute(f"DROP TRIGGER IF EXISTS {quote(trigger.name)}")


def _write(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> Counter[str]:
    growth: Counter[str] = Counter()
    for name in changes.counts():
        if name not in schema.tables:
            create(connection, changes.schema.entries[name].sql or "")  # Hermes makes some tables on first use
    writers = [
        TableWriter(connection, schema.tables.get(name) or changes.schema.tables[name]) for name in changes.counts()
    ]
    # Children go first and come last, since search triggers look a message's session up.
    for writer in reversed(writers):
        for key in changes.deleted[writer.table.name]:
            growth[writer.table.name] -= writer.delete(key)
    for writer in writers:
        for key, row in changes.written[writer.table.name].items():
            values = writer.table.laid_out(row.values, changes.schema.tables[writer.table.name])
            present = writer.get(key)
            # A column that only this store has keeps its value.
            for column in (
                writer.table.position.keys() - changes.schema.tables[writer.table.name].position.keys()
                if present
                else ()
            ):
                values[writer.table.position[column]] = (present or values)[writer.table.position[column]]
            if present is None:
                writer.insert(row.rowid, values)
                growth[writer.table.name] += 1
            elif present != values:
                writer.update(key, values)
            if writer.get(key) != values:
                raise NotApplicable(f"a row of {writer.table.name} does not read back as it was written")
    return growth


def _check_references(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> list[str]:
    touched = changes.counts()
    concerned = [
        table
        for table in data_tables(schema)
        if table.name in touched or any(changes.deleted.get(each.parent) for each in table.foreign_keys)
    ]
    return checks.foreign_keys(connection, concerned)


def _check_search(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> list[str]:
    problems = []
    ids = [key[0] for key in changes.written.get(MESSAGES, ())]
    for family in filter(None, (search.intact_family(name, schema) for name in buildable_families())):
        problems += checks.searches(connection, family, ids)
    if search.intact_family(search.BASE, schema):
        query = f"SELECT 1 FROM {search.BASE}_docsize WHERE id = ?"
        problems += [
            f"message {each} did not reach search" for each in ids if not connection.execute(query, (each,)).fetchall()
        ]
    return problems
