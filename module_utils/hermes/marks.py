"""How a store records the migrations that it has had, and how to tell the store of a newer Hermes.

A mark is true only of the rows of the file that has it. In another file, it makes the next upgrade skip that migration.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..sqlitefile.database import Database
from ..sqlitefile.record import Named
from ..sqlitefile.schema import Schema, Table
from . import releases
from .tables import MESSAGES, META, PROMPT_COLUMN, SESSIONS, VERSION, is_store

# What Hermes keeps in state_meta for single conversations, and when it last tidied up. Any other key is taken for a
# mark, since nothing tells what a future release will call its own.
_NO_MARKS = ("goal:", "loop:", "heartbeat:", "last_auto_prune", "last_auto_archive", "last_vacuum")
# An older Hermes would make these tables too, when it first needs them, and with these keys.
_MADE_ON_FIRST_USE = {
    "delivery_obligations": ("obligation_id",),
    "telegram_dm_topic_mode": ("chat_id",),
    "telegram_dm_topic_bindings": ("chat_id", "thread_id"),
}
_INLINE_PROMPT = "system_prompt"


def is_mark(table: str, key: tuple[Any, ...]) -> bool:
    return table == VERSION or (table == META and not str(key[0]).startswith(_NO_MARKS))


def is_newer(theirs: Database, ours: Database) -> bool:
    """Whether `theirs` is of a later release than `ours`. Hermes also adds columns without raising its number."""
    if not (is_store(theirs.schema) and is_store(ours.schema)):
        return not ours.pages.header.guessed and theirs.pages.header.user_version > ours.pages.header.user_version > 0
    their_version, our_version = _version(theirs), _version(ours)
    if their_version and our_version and their_version != our_version:
        return their_version > our_version
    return has_later_columns(theirs.schema, ours.schema)


def has_later_columns(theirs: Schema, ours: Schema) -> bool:
    """A column that no known release has may be an operator's own, and one that only `ours` has may be garbled."""
    their_columns, our_columns = _columns(theirs), _columns(ours)
    known = {(table, name) for table in (MESSAGES, SESSIONS) for name in releases.known_orders(table)[-1]}
    return SESSIONS in ours.tables and our_columns < their_columns and bool(known & (their_columns - our_columns))


def suits_any_release(table: Table) -> bool:
    """Whether a store that lacks this table can take it from a newer one."""
    return _MADE_ON_FIRST_USE.get(table.name) == table.key


def with_its_prompt(row: Named, older: Table, prompt_of: Callable[[str], Any]) -> Named:
    """A newer Hermes keeps a session's system prompt in a table of its own, where an older one does not look."""
    if older.name != SESSIONS or PROMPT_COLUMN in older.position or not row.get(PROMPT_COLUMN):
        return row
    return {**row, _INLINE_PROMPT: row.get(_INLINE_PROMPT) or prompt_of(row[PROMPT_COLUMN])}


def _version(database: Database) -> int:
    numbers = [row.values[0] for row in database.small_table(VERSION) or () if not row.flaw]
    return numbers[0] if numbers and isinstance(numbers[0], int) else 0


def _columns(schema: Schema) -> set[tuple[str, str]]:
    main = (schema.tables[name] for name in (MESSAGES, SESSIONS) if name in schema.tables)
    return {(table.name, column) for table in main for column in table.position}
