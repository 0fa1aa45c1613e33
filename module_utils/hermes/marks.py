"""How a store records the migrations that it has had, and how to tell the store of a newer Hermes.

A mark is true only of the rows of the file that has it. In another file, it makes the next upgrade skip that migration.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from ..sqlitefile.schema import Schema, Table
from . import other_tables, releases
from .tables import MESSAGES, META, SESSIONS, VERSION, is_store

# What Hermes keeps in state_meta for single conversations, and when it last tidied up. Any other key is taken for a
# mark, since nothing tells what a future release will call its own.
_NO_MARKS = ("goal:", "loop:", "heartbeat:", "last_auto_prune", "last_auto_archive", "last_vacuum")
# An older Hermes would make these tables too, when it first needs them, and with these keys.
_MADE_ON_FIRST_USE = {
    "delivery_obligations": ("obligation_id",),
    "telegram_dm_topic_mode": ("chat_id",),
    "telegram_dm_topic_bindings": ("chat_id", "thread_id"),
}
# The names that other programs give to a table of their migrations, to a table of settings, and to a mark in that.
_MIGRATIONS = re.compile(r"(?i)(^|_)(migrations?|schema_(versions?|history))$|^(alembic_|db_)?version$")
_SETTINGS = re.compile(r"(?i)(^|_)(meta(data)?|schema|settings?|config)$")
_MARK = re.compile(r"(?i)(^|[_.:])((schema|db|layout)_?version|migrat(ed|ions?))($|[_.:])|^version$")


def is_mark(table: str, key: tuple[Any, ...]) -> bool:
    if table == META:
        return not str(key[0]).startswith(_NO_MARKS)
    return bool(_MIGRATIONS.search(table) or (_SETTINGS.search(table) and _MARK.search(str(key[0]))))


def of(database: Database) -> set[tuple[str, ...]]:
    """Returns the marks of a database that is no session store, each with its table."""
    found: set[tuple[str, ...]] = set()
    for table in database.schema.tables.values():
        rows = database.small_table(table.name) if _may_hold_marks(table, database.schema) else None
        marked = (row for row in rows or () if is_mark(table.name, table.key_of(row.rowid, row.values)))
        found.update((table.name, *map(str, row.values)) for row in marked)
    if version := database.pages.header.user_version:
        found.add(("", str(version)))
    return found


def at(path: str) -> set[tuple[str, ...]]:
    with PageFile(path) as pages:
        return of(Database(pages))


def version_of(store: Database) -> int:
    numbers = [row.values[0] for row in store.small_table(VERSION) or () if not row.flaw]
    return numbers[0] if numbers and isinstance(numbers[0], int) else 0


def is_newer(theirs: Database, ours: Database) -> bool:
    """Whether `theirs` is of a later release than `ours`. Hermes also adds columns without raising its number."""
    if not (is_store(theirs.schema) and is_store(ours.schema)):
        return ours.schema_intact and not ours.pages.header.guessed and _is_ahead(of(theirs), of(ours))
    their_version, our_version = version_of(theirs), version_of(ours)
    if their_version and our_version and their_version != our_version:
        return their_version > our_version
    return has_later_columns(theirs.schema, ours.schema)


def is_a_later_board(theirs: Schema, ours: Schema) -> bool:
    """A board has no number. Hermes migrates its rows as it adds a column, so the column is the mark."""
    if not (other_tables.is_board(theirs) and other_tables.is_board(ours)):
        return False
    shared = theirs.tables.keys() & ours.tables.keys()
    return _columns(ours, shared) < _columns(theirs, shared)


def has_later_columns(theirs: Schema, ours: Schema) -> bool:
    """A column that no known release has may be an operator's own, and one that only `ours` has may be garbled."""
    their_columns, our_columns = _columns(theirs, (MESSAGES, SESSIONS)), _columns(ours, (MESSAGES, SESSIONS))
    known = {(table, name) for table in (MESSAGES, SESSIONS) for name in releases.known_orders(table)[-1]}
    return SESSIONS in ours.tables and our_columns < their_columns and bool(known & (their_columns - our_columns))


def suits_any_release(table: Table) -> bool:
    """Whether a store that lacks this table can take it from a newer one."""
    return _MADE_ON_FIRST_USE.get(table.name) == table.key


def _may_hold_marks(table: Table, schema: Schema) -> bool:
    is_inner = any(table.name.startswith(f"{each.name}_") for each in schema.of_type("table") if each.module)
    return not is_inner and bool(_MIGRATIONS.search(table.name) or _SETTINGS.search(table.name))


def _is_ahead(theirs: set[tuple[str, ...]], ours: set[tuple[str, ...]]) -> bool:
    """Whether a table has more marks than in `ours`, or a higher number. A database without any may just be blank."""

    def progress(marks: set[tuple[str, ...]], table: str) -> tuple[int, int]:
        rows = [values for name, *values in marks if name == table]
        # A longer number is the time of the migration, which differs from one database to the next.
        numbers = (int(each) for values in rows for each in values if re.fullmatch(r"[0-9]{1,6}", each))
        return len(rows), max(numbers, default=0)

    return any(progress(theirs, table) > progress(ours, table) for table in {name for name, *_ in ours})


def _columns(schema: Schema, names: Iterable[str]) -> set[tuple[str, str]]:
    tables = (schema.tables[name] for name in names if name in schema.tables)
    return {(table.name, column) for table in tables for column in table.position}
