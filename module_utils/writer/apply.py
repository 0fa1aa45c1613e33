"""Applies a set of changed rows to a store that we built."""

from __future__ import annotations

import dataclasses
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ..hermes import search
from ..hermes.tables import MESSAGES, META, STALE_SEARCH_KEYS, is_store
from ..sqlitefile.database import schema_of
from ..sqlitefile.schema import Schema, Table, add_columns, create, quote
from . import checks
from .blueprint import data_tables, intact_families, other_search_tables
from .builder import raise_sequences
from .changes import Changes
from .connection import REFUSALS, commit, connect, drop_triggers
from .edits import Edit
from .table_writer import Key, TableWriter


class NotApplicable(Exception):
    """The changes do not fit the target store, which was left unchanged."""


class Target(NamedTuple):
    connection: sqlite3.Connection
    schema: Schema


def apply(
    changes: Changes, path: str, *, is_sound: bool = True, adapt: Callable[[Changes, Target], Changes] | None = None
) -> Counter[str]:
    """Apply changes to a store and verify them, in one transaction. Returns each table's growth in rows.

    Without `is_sound` (intact, with full search), only the changed rows are checked: a scan could hit old damage.
    `adapt` adjusts the changes for a store that is not an exact copy of the state that they start from.
    """
    schema = schema_of(path)
    with closing(connect(path)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
            changes = adapt(changes, Target(connection, schema)) if adapt else changes
            with without_triggers(connection, schema, keep_search=True):
                tables = {name: made_fit(connection, schema, changes.schema, name) for name in changes.counts()}
                growth = write(changes.edits(), {name: TableWriter(connection, each) for name, each in tables.items()})
            _index_again(connection, schema, tables.keys())
            raise_sequences(connection, changes.sequences)
            if is_sound:
                problems = _check_references(connection, changes, schema) + _check_search(connection, changes, schema)
            else:
                problems = _check_parents(connection, changes, schema)
        except REFUSALS as error:
            problems = [checks.said(error)]
        if problems:
            raise NotApplicable(problems[0])
        commit(connection)
    return growth


@contextmanager
def without_triggers(connection: sqlite3.Connection, schema: Schema, *, keep_search: bool) -> Iterator[None]:
    """Changes already include what the triggers did to the data, so they must not fire again."""
    triggers = {each.name: each.sql for each in schema.of_type("trigger")}
    drop_triggers(connection, (name for name in triggers if not (keep_search and search.is_search(name, schema))))
    yield
    drop_triggers(connection, triggers)
    for sql in triggers.values():
        create(connection, sql or "")


def _index_again(connection: sqlite3.Connection, schema: Schema, changed: Collection[str]) -> None:
    """The triggers that keep other programs' search indexes in step did not fire."""
    for name in other_search_tables(schema):
        content = search.content_source(schema.entries[name]) or f"{name}_content"
        if content in changed or (changed and content not in schema.tables):
            connection.execute(f"INSERT INTO {quote(name)} ({quote(name)}) VALUES ('rebuild')")


def write(edits: Iterable[Edit], writers: Mapping[str, TableWriter], *, skip_misfits: bool = False) -> Counter[str]:
    """Write the edits of one change of state. Returns each table's growth in rows."""
    growth: Counter[str] = Counter()
    waiting = []
    for edit in edits:
        writer = writers[edit.table]
        if edit.values is None:
            growth[edit.table] -= writer.delete(edit.key)
            continue
        present = writer.get(edit.key)
        if present is None and edit.is_patch:
            if skip_misfits:
                continue
            raise NotApplicable(f"a changed row of {edit.table} is not there")
        base = present or [column.stand_in for column in writer.table.columns]
        values = [edit.values.get(name, value) for name, value in zip(writer.table.position, base)]
        try:
            growth[edit.table] += _put(writer, edit, values, present)
        except sqlite3.IntegrityError:
            # A unique value, such as a title, may still be held by a row that a later edit changes.
            growth[edit.table] -= writer.delete(edit.key)
            waiting.append((writer, edit, values))
    for writer, edit, values in waiting:
        try:
            growth[edit.table] += _put(writer, edit, values, None)
        except sqlite3.IntegrityError:
            if not skip_misfits:
                raise
    return growth


def _put(writer: TableWriter, edit: Edit, values: list[Any], present: list[Any] | None) -> bool:
    """Returns True if the row is new."""
    if present is None:
        writer.insert(edit.rowid, values)
    elif present != values:
        writer.update(edit.key, values)
    if writer.get(edit.key) != values:
        raise NotApplicable(f"a row of {writer.table.name} does not read back as it was written")
    return present is None


def made_fit(connection: sqlite3.Connection, ours: Schema, theirs: Schema, name: str) -> Table:
    """Create the table or add its new columns. Hermes creates some tables on first use, and upgrades add columns."""
    table = ours.tables.get(name)
    if not table:
        indexes = (each for each in theirs.of_type("index") if each.table == name and each.sql)
        for entry in (theirs.entries[name], *indexes):
            create(connection, entry.sql or "")
        return theirs.tables[name]
    added = add_columns(connection, table, theirs.tables[name].columns)
    return dataclasses.replace(table, columns=[*table.columns, *added])


def _check_references(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> list[str]:
    missing = _check_parents(connection, changes, schema)
    # SQLite's own check reads whole tables, so it is asked only about a deleted parent, or to confirm a missing one.
    concerned = [
        table
        for table in data_tables(schema)
        if (missing and table.name in changes.counts())
        or any(changes.deleted.get(each.parent) for each in table.foreign_keys)
    ]
    # A store can have had dangling references all along. Only those that the changes made count.
    dangling = checks.dangling(connection, concerned)
    if not dangling:
        return []
    return missing + [
        f"a row of {table.name} refers to a deleted row of {reference.parent}"
        for table in concerned
        for reference in table.foreign_keys
        if (table.name, reference.parent.lower()) in dangling
        for key in changes.deleted.get(reference.parent, ())
        if any(TableWriter(connection, table).having(reference.columns, key))
    ]


def _check_parents(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> list[str]:
    return [
        f"a row of {name} refers to a missing row of {parent.name}"
        for name, rows in changes.written.items()
        for own_key, row in rows.items()
        for parent, key in changes.parents(name, row)
        if not TableWriter(connection, schema.tables.get(parent.name, parent)).get(key)
        and (parent, key) not in _earlier_parents(changes, name, own_key)
    ]


def _earlier_parents(changes: Changes, name: str, key: Key) -> list[tuple[Table, Key]]:
    """Returns the parents that the row had before the change. A message gets none: its session must always exist."""
    row = changes.earlier.get(name, {}).get(key)
    comparable = row and name != MESSAGES and len(row.values) == len(changes.schema.tables[name].columns)
    return list(changes.parents(name, row)) if row and comparable else []


def _check_search(connection: sqlite3.Connection, changes: Changes, schema: Schema) -> list[str]:
    problems = []
    ids = [key[0] for key in changes.written.get(MESSAGES, ())]
    for family in intact_families(schema):
        problems += checks.searches(connection, family, ids)
    if search.intact_family(search.BASE, schema):
        query = f"SELECT 1 FROM {search.BASE}_docsize WHERE id = ?"
        problems += [
            f"message {each} did not reach search" for each in ids if not connection.execute(query, (each,)).fetchall()
        ]
    return problems


@contextmanager
def editing(path: str) -> Iterator[Target]:
    """Opens a scratch copy of a store for many edits. Search does not follow them, so salvage must rebuild it."""
    schema = schema_of(path)
    with closing(connect(path, disposable=True)) as connection:
        schema.register_stand_ins(connection)
        was_wal = connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        connection.executescript("PRAGMA journal_mode = DELETE; PRAGMA ignore_check_constraints = ON; BEGIN")
        with without_triggers(connection, schema, keep_search=False):
            yield Target(connection, schema)
        connection.execute("COMMIT")
        connection.execute(f"PRAGMA journal_mode = {'WAL' if was_wal else 'DELETE'}")


def mark_search_stale(target: Target) -> None:
    """Tells salvage that search is no evidence about the rows. Salvage leaves this mark out of its result."""
    if META in target.schema.tables and is_store(target.schema):
        target.connection.execute(f"INSERT OR IGNORE INTO {META} (key, value) VALUES (?, '1')", STALE_SEARCH_KEYS[:1])
