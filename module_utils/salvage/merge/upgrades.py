"""Applies Hermes' migrations to rows from copies made before an upgrade. Hermes migrates a store only once."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from ...hermes import migrations
from ...hermes.migrations import INLINE_PROMPT, UID, USAGE
from ...hermes.tables import MESSAGES, PROMPT_COLUMN, PROMPTS, SESSIONS
from ...sqlitefile.record import Named
from ...sqlitefile.rows import Row
from ..sources.source_set import SourceSet
from .table_output import TableOutput

UPGRADE = "upgrade"  # the source name that the report gives to rows made here


def apply(outputs: dict[str, TableOutput], sources: SourceSet) -> None:
    messages, sessions = outputs[MESSAGES], outputs.get(SESSIONS)
    if UID in messages.table.position and (messages.account.partial or _predates(messages, sources, MESSAGES, UID)):
        _give_uids(messages)
    if not sessions:
        return
    knows_prompts = PROMPTS in outputs and PROMPT_COLUMN in sessions.table.position
    if knows_prompts and _predates(sessions, sources, SESSIONS, PROMPT_COLUMN):
        _share_prompts(sessions, outputs[PROMPTS])
    if USAGE in outputs and _predates(sessions, sources, USAGE, "session_id"):
        _seed_usage(sessions, outputs[USAGE])


def _predates(output: TableOutput, sources: SourceSet, table: str, column: str) -> bool:
    """Whether a copy that supplied rows to `output` is too old to have this column."""
    used = [each.source for each in sources.candidates if each.source and output.account.rows_by_source[each.label]]
    tables = [each.schema.tables.get(table) for each in used if each is not sources.base]
    return any(not each or column not in each.position for each in tables)


def _give_uids(messages: TableOutput) -> None:
    connection, account = messages.writer.connection, messages.account
    query = f"SELECT id, session_id, timestamp FROM {MESSAGES} WHERE {UID} IS NULL"
    renumbered = {each["to"] for each in account.renumbered}
    uids = [
        (migrations.uid_of(row), row[0])
        for row in connection.execute(query)
        if row[0] in account.from_older or row[0] in renumbered or (row[0],) in account.partial
    ]
    connection.executemany(f"UPDATE {MESSAGES} SET {UID} = ? WHERE id = ?", uids)


def _from_older_copies(sessions: TableOutput) -> Iterator[Named]:
    for rowid in sessions.writer.rowids():
        if rowid in sessions.account.from_older:
            key = sessions.writer.connection.execute(f"SELECT id FROM {SESSIONS} WHERE rowid = ?", (rowid,)).fetchone()
            yield sessions.named(sessions.writer.get(key) or [])


def _share_prompts(sessions: TableOutput, prompts: TableOutput) -> None:
    """Move inline system prompts to the prompts table, where each is stored once under its hash."""
    for session in _from_older_copies(sessions):
        text = session.get(INLINE_PROMPT)
        if isinstance(text, str) and session[PROMPT_COLUMN] is None:
            digest = hashlib.sha256(text.encode()).hexdigest()
            stored = prompts.writer.get((digest,))
            if stored:
                is_there = prompts.named(stored)["prompt"] == text
            else:
                is_there = _add(prompts, {"hash": digest, "prompt": text})
            if is_there:
                prompts.account.lost.discard((digest,))
                session.update({INLINE_PROMPT: None, PROMPT_COLUMN: digest})
                sessions.writer.update((session["id"],), list(session.values()))


def _seed_usage(sessions: TableOutput, usage: TableOutput) -> None:
    for session in _from_older_copies(sessions):
        known = migrations.usage_of(session)
        if known and not any(usage.having(["session_id"], [session["id"]])):
            _add(usage, known)


def _add(output: TableOutput, known: Named) -> bool:
    values = [known.get(column.name, column.default) for column in output.table.columns]
    return output.add(UPGRADE, Row(output.writer.next_rowid(), values, b""))
