"""Fits the rows of one release of Hermes into a store of another, where salvage is not what moves them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..hermes import migrations
from ..hermes.migrations import INLINE_PROMPT, UID, USAGE
from ..hermes.tables import MESSAGES, PROMPT_COLUMN, PROMPTS, SESSIONS
from ..sqlitefile.record import Named
from ..sqlitefile.schema import Schema, Table
from .apply import Target
from .table_writer import TableWriter


def for_table(row: Named, origin: Target, table: Table) -> Named:
    """Returns a row of `origin` with the values that `table` has a place for."""

    def prompt_of(digest: str) -> Any:
        prompts = origin.schema.tables.get(PROMPTS)
        found = TableWriter(origin.connection, prompts).get((digest,)) if prompts else None
        return dict(zip(prompts.position, found)).get("prompt") if prompts and found else None

    fitted = migrations.with_its_prompt(row, table, prompt_of)
    return {name: value for name, value in fitted.items() if name in table.position}


def catch_up(store: Target, origin: Schema, ids: Iterable[Any]) -> None:
    """Migrates the conversations that the store has just taken from a file with the schema `origin`."""
    connection, ours = store.connection, store.schema.tables

    def is_due(table: str, column: str) -> bool:
        has, had = (table in each and column in each[table].position for each in (ours, origin.tables))
        return has and not had

    for session in ids:
        if is_due(MESSAGES, UID):
            query = f"SELECT id, session_id, timestamp FROM {MESSAGES} WHERE session_id = ? AND {UID} IS NULL"
            uids = [(migrations.uid_of(row), row[0]) for row in connection.execute(query, (session,))]
            connection.executemany(f"UPDATE {MESSAGES} SET {UID} = ? WHERE id = ?", uids)
        if is_due(SESSIONS, PROMPT_COLUMN):
            # Hermes reads the inline prompt only if there is no other.
            unlink = f"UPDATE {SESSIONS} SET {PROMPT_COLUMN} = NULL WHERE id = ? AND {INLINE_PROMPT} NOTNULL"
            connection.execute(unlink, (session,))
        if is_due(USAGE, "session_id") and SESSIONS in ours:
            _seed_usage(TableWriter(connection, ours[SESSIONS]), TableWriter(connection, ours[USAGE]), session)


def _seed_usage(sessions: TableWriter, usage: TableWriter, session: Any) -> None:
    known = migrations.usage_of(dict(zip(sessions.table.position, sessions.get((session,)) or ())))
    if known and not any(usage.having(["session_id"], [session])):
        usage.insert(None, [known.get(column.name, column.default) for column in usage.table.columns])
