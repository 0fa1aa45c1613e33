"""What the schemas of Hermes' other databases do not say themselves."""

from __future__ import annotations

import importlib
import os
from contextlib import suppress
from pathlib import Path

from ..sqlitefile.record import Named
from ..sqlitefile.schema import Schema

TASKS = "tasks"
# A dispatcher begins a task in one of these states, at once or when its claim has run out.
OPEN_STATES = ("todo", "ready", "running")

_MAIN_TABLES = {"kanban.db": TASKS, "memory_store.db": "facts", "executions.db": "executions"}
# What opens a database of this name, and so creates it. Later releases have moved the board's function.
_OPENERS = {
    "kanban.db": (("hermes_cli.kanban_db", "connect"), ("hermes_cli.kanban_db_connect", "connect")),
    "memory_store.db": (("plugins.memory.holographic.store", "MemoryStore"),),
}
# A board declares no foreign keys.
_BOARD_REFERENCES = {
    (TASKS, "current_run_id"): "task_runs",
    ("task_events", "run_id"): "task_runs",
    ("kanban_notify_subs", "last_event_id"): "task_events",
}


def can_create(name: str) -> bool:
    return os.path.basename(name) in _OPENERS


def create(path: str) -> None:
    """Creates an empty database of the kind that its name says. Runs under Hermes' interpreter."""
    for module, function in _OPENERS[os.path.basename(path)]:
        with suppress(ImportError, AttributeError):
            getattr(importlib.import_module(module), function)(Path(path)).close()
            return


def is_board(schema: Schema) -> bool:
    has_tables = {TASKS, "task_events", "task_runs"} <= schema.tables.keys()
    return has_tables and {"id", "status"} <= schema.tables[TASKS].position.keys()


def has_ended(schema: Schema, table: str, row: Named) -> bool:
    """Whether this is a task that a dispatcher leaves alone."""
    return table == TASKS and is_board(schema) and row["status"] not in OPEN_STATES


def parent_of(schema: Schema, table: str, column: str) -> str | None:
    """Returns the table whose ids this column holds, if that is known."""
    return _BOARD_REFERENCES.get((table, column)) if is_board(schema) else None


def is_of_another_kind(name: str, schema: Schema) -> bool:
    """Whether this is the schema of one of Hermes' databases, and `name` that of another of them."""
    expected = _MAIN_TABLES.get(os.path.basename(name))
    others = set(_MAIN_TABLES.values()) & schema.tables.keys()
    return bool(expected and others and expected not in others)
