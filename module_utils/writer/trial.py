"""Tries writes like Hermes' own, to see whether a store accepts them and what blocks them. Use only on a copy."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..hermes import search, selftest
from ..hermes.tables import COUNT_COLUMN, MESSAGES, SESSIONS, WRITTEN, stand_ins
from ..sqlite_errors import is_failed_check, needs_application
from ..sqlitefile.schema import Schema, SchemaEntry, Table, quote
from . import checks
from .connection import REFUSALS, drop_triggers
from .table_writer import TableWriter


class Written(NamedTuple):
    failure: str | None = None  # SQLite's error message
    missed: Sequence[str] = ()  # the search indexes that did not find the message

    @property
    def problems(self) -> list[str]:
        if self.failure:
            return [f"a write fails: {self.failure}"]
        return [f"a new message does not reach {name}" for name in self.missed]


def write(connection: sqlite3.Connection, schema: Schema, families: Iterable[search.Family]) -> Written:
    """Commit a session and a message, change both, and delete them. Some faults show only at the commit."""
    token = selftest.new_token()
    try:
        connection.execute("BEGIN IMMEDIATE")
        rowid = _store(connection, schema, token)
        connection.execute("COMMIT")
        names = (family.table.name for family in families)
        missed = [name for name in names if not checks.finds(connection, name, token, rowid)]
        _delete(connection, schema, token, rowid)
    except REFUSALS as error:
        failure = _failure(error)
        connection.rollback()
        return Written(failure)
    return Written(None, missed)


def any_write(connection: sqlite3.Connection, *, commit: bool) -> str | None:
    """For a database whose rows only its own program can make: fills a table of our own. Returns the error, if any."""
    try:
        connection.execute("BEGIN")
        connection.execute(f"CREATE TABLE {selftest.new_token()} AS SELECT zeroblob(20000) AS filler")
        if commit:
            connection.commit()
    except REFUSALS as error:
        return checks.said(error)
    finally:
        connection.rollback()
    return None


def failure_without_search(connection: sqlite3.Connection, schema: Schema) -> str | None:
    """Returns the error of a write with the search triggers disabled, or None if that write succeeds."""
    triggers = [each.name for each in schema.of_type("trigger") if search.is_search(each.name, schema)]
    return _failure_without(connection, schema, triggers)


def blocking_triggers(
    connection: sqlite3.Connection, schema: Schema, triggers: Iterable[SchemaEntry]
) -> dict[str, str]:
    """Returns the triggers that make a write fail, each with the cause. The store is left unchanged."""
    suspects = [each.name for each in triggers if each.table.lower() in WRITTEN]
    if not suspects or not _failure_without(connection, schema, []) or _failure_without(connection, schema, suspects):
        return {}
    found: dict[str, str] = {}
    for at, name in enumerate(suspects):
        failure = _failure_without(connection, schema, [*found, *suspects[at + 1 :]])
        if failure:
            found[name] = failure
    # Hermes' SQLite may have the function or the tokenizer that ours lacks.
    return {name: cause for name, cause in found.items() if selftest.has_hermes() or not needs_application(cause)}


def _failure_without(connection: sqlite3.Connection, schema: Schema, triggers: list[str]) -> str | None:
    token = selftest.new_token()
    try:
        connection.execute("BEGIN")
        try:
            drop_triggers(connection, triggers)
            _delete(connection, schema, token, _store(connection, schema, token))
        finally:
            connection.rollback()  # unlike ROLLBACK, this is no error if a trigger has already rolled back
    except REFUSALS as error:
        return _failure(error)
    return None


def _failure(error: Exception) -> str | None:
    """Returns the error's message, or None if a CHECK constraint rejected our test row: that is no fault."""
    problem = checks.said(error)
    return None if is_failed_check(problem) else problem


def _store(connection: sqlite3.Connection, schema: Schema, token: str) -> int:
    _prepare_other_writes(connection, schema)
    sessions = schema.tables.get(SESSIONS)
    if sessions:
        _insert(connection, sessions, id=token, source="cli")
    rowid = _insert(connection, schema.tables[MESSAGES], id=None, session_id=token, role="user", content="draft")
    change = f"UPDATE {MESSAGES} SET content = ? WHERE id = ? AND session_id = ?"
    if not connection.execute(change, (token, rowid, token)).rowcount:
        raise sqlite3.IntegrityError("a trigger discards it")
    if sessions and COUNT_COLUMN in sessions.position:
        connection.execute(f"UPDATE {SESSIONS} SET {COUNT_COLUMN} = 1 WHERE id = ?", (token,))
    return rowid


def _delete(connection: sqlite3.Connection, schema: Schema, token: str, rowid: int) -> None:
    connection.execute(f"DELETE FROM {MESSAGES} WHERE id = ?", (rowid,))
    if SESSIONS in schema.tables:
        connection.execute(f"DELETE FROM {SESSIONS} WHERE id = ?", (token,))


def _prepare_other_writes(connection: sqlite3.Connection, schema: Schema) -> None:
    """Runs statements that touch no row. SQLite still compiles every trigger and index that they would use."""
    for table in filter(None, map(schema.tables.get, sorted(WRITTEN))):
        name, columns = quote(table.name), [quote(each.name) for each in table.columns if not each.generated]
        listed = ", ".join(columns)
        connection.execute(f"INSERT INTO {name} ({listed}) SELECT {listed} FROM {name} WHERE 0")
        connection.execute(f"UPDATE {name} SET {', '.join(f'{each} = {each}' for each in columns)} WHERE 0")
        connection.execute(f"DELETE FROM {name} WHERE 0")


def _insert(connection: sqlite3.Connection, table: Table, **known: object) -> int:
    given = {**stand_ins(table.name, known, time.time()), **known}
    values = [given.get(column.name, column.stand_in) for column in table.columns]
    return TableWriter(connection, table).insert(None, values)
