"""Erasure: the new store has every row but those of some conversations."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing

from ...hermes import relatives, tables
from ...salvage.formats import ErasedRows, Report
from ...writer import apply, belonging
from ...writer.apply import Target
from ...writer.changes import Changes
from . import compact
from .request import BuildRequest


def erase(state: str, request: BuildRequest, work: str) -> Report:
    """The conversations may have got more parts since they were chosen."""
    with compact.working_copy(state, work) as copy:
        with apply.editing(copy) as store:
            known = _descents(store)
            going = relatives.whole(request.sessions, known)
            copied = relatives.branches(going, known) | _quoting(store, going) - going
            counting = (
                "SELECT count(*), ifnull(max(CASE WHEN timestamp < 1e11 THEN timestamp END), 0) "
                f"FROM {tables.MESSAGES} WHERE {belonging.of(store, going)[tables.MESSAGES]}"
            )
            messages, newest_at = store.connection.execute(counting).fetchone()
        report = compact.without(copy, going, request.labels[state], work, with_mentions=True)
    erased = ErasedRows(sessions=sorted(going), messages=messages, newest_at=newest_at, copied_into=sorted(copied))
    return {**report, "erased": erased}


def leave_out(changes: Changes, ids: Collection[str]) -> bool:
    """Drops what Hermes has written to these conversations since the capture. Returns False if some other row names
    one, such as a new part of it, so that the store has to be built again."""
    has_new_prompts = bool(changes.written.get(tables.PROMPTS))
    for name, rows in changes.written.items():
        position = changes.schema.tables[name].position
        owner = position.get("id" if name == tables.SESSIONS else tables.OWNER_COLUMN)
        for key, row in list(rows.items()):
            naming = {column for column, at in position.items() if _names(row.values[at], ids)}
            is_theirs = owner is not None and row.values[owner] in ids
            if name == tables.SESSIONS and is_theirs and has_new_prompts:
                return False
            if is_theirs or (name == tables.ROUTING and _has_in_json(row.values, ids)):
                del rows[key]
            elif naming - set(tables.WHAT_WAS_SAID):
                return False
    return True


def _names(value: object, ids: Collection[str]) -> bool:
    return isinstance(value, str) and any(each in value for each in ids)


def _has_in_json(values: Collection[object], ids: Collection[str]) -> bool:
    return any(_names(value, [f'"{each}"' for each in ids]) for value in values)


def _descents(store: Target) -> list[relatives.Descent]:
    columns = [each for each in relatives.COLUMNS if each in store.schema.tables[tables.SESSIONS].position]
    with closing(store.connection.execute(f"SELECT {', '.join(columns)} FROM {tables.SESSIONS}")) as rows:
        return [relatives.descent(dict(zip(columns, map(_plain, row)))) for row in rows]


def _quoting(store: Target, ids: Collection[str]) -> set[str]:
    """Returns the conversations in which Hermes' search of its past has shown passages of these."""
    belonging.of(store, ids)
    query = (
        f"SELECT DISTINCT {tables.OWNER_COLUMN} FROM {tables.MESSAGES} WHERE tool_name = ? AND EXISTS "
        f"(SELECT 1 FROM {belonging.CHOSEN} WHERE instr(content, '\"' || chosen || '\"'))"
    )
    return {str(_plain(each)) for (each,) in store.connection.execute(query, (tables.SEARCH_TOOL,))}


def _plain(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
