"""What the schemas of Hermes' other databases do not say themselves."""

from __future__ import annotations

import os

from ..sqlitefile.schema import Schema

TASKS = "tasks"
# A dispatcher begins a task in one of these states, at once or when its claim has run out.
OPEN_STATES = ("todo", "ready", "running")

_MAIN_TABLES = {"kanban.db": TASKS, "memory_store.db": "facts", "executions.db": "executions"}
# A board declares no foreign keys.
_BOARD_REFERENCES = {
    (TASKS, "current_run_id"): "task_runs",
    ("task_events", "run_id"): "task_runs",
    ("kanban_notify_subs", "last_event_id"): "task_events",
}


def is_board(schema: Schema) -> bool:
    has_tables = {TASKS, "task_events", "task_runs"} <= schema.tables.keys()
    return has_tables and {"id", "status"} <= schema.tables[TASKS].position.keys()


def parent_of(schema: Schema, table: str, column: str) -> str | None:
    """Returns the table whose ids this column holds, if that is known."""
    return _BOARD_REFERENCES.get((table, column)) if is_board(schema) else None


def is_of_another_kind(name: str, schema: Schema) -> bool:
    """Whether this is the schema of one of Hermes' databases, and `name` that of another of them."""
    expected = _MAIN_TABLES.get(os.path.basename(name))
    others = set(_MAIN_TABLES.values()) & schema.tables.keys()
    return bool(expected and others and expected not in others)
