"""Which rows of a store belong to some conversations, and their removal. SQLite does the work, so a conversation of
any length takes no memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from ..hermes import tables
from ..hermes.tables import MENTIONS, OWNER_COLUMN, PARENT_COLUMN, PROMPT_COLUMNS, PROMPTS, SESSIONS
from ..sqlitefile.schema import Schema, Table, quote
from .apply import Target
from .blueprint import data_tables

Conditions = dict[str, str]  # in SQL, by table, parents first

CHOSEN = "temp.chosen_conversations"
OF_THE_STORE = (tables.VERSION, tables.META, tables.GENERATIONS)

_IS_CHOSEN = f"IN (SELECT chosen FROM {CHOSEN})"


def of(store: Target, ids: Iterable[str], database: str = "main") -> Conditions:
    """Selects the sessions, and the rows that are part of them, such as their messages. A child session is not one.
    The conditions hold until the next call on this connection. `database` is the store's name, if it is attached."""
    store.connection.execute(f"CREATE TABLE IF NOT EXISTS {CHOSEN} (chosen TEXT PRIMARY KEY)")
    store.connection.execute(f"DELETE FROM {CHOSEN}")
    store.connection.executemany(f"INSERT OR IGNORE INTO {CHOSEN} VALUES (?)", ((each,) for each in ids))
    found: Conditions = {}
    for table in (each for each in data_tables(store.schema) if each.name not in OF_THE_STORE):
        if table.name == SESSIONS:
            found[SESSIONS] = f"id {_IS_CHOSEN}"
        elif links := _links(table, found, store.schema, database):
            found[table.name] = f"({' OR '.join(links)})"
    return found


def mentions(schema: Schema, session: str) -> Conditions:
    """Selects the rows that name a conversation without being part of it. `session` is an SQL expression for its id."""
    found: Conditions = {}
    for name in MENTIONS.keys() & schema.tables.keys():
        terms = [
            f"instr({column}, '\"' || {session} || '\"')" if before is None else f"{column} = '{before}' || {session}"
            for each, before in MENTIONS[name].items()
            if each in schema.tables[name].position and (column := f"{name}.{each}")
        ]
        found[name] = f"({' OR '.join(terms) or 0})"
    return found


def prompts(schema: Schema, sessions: str, database: str = "main") -> Conditions:
    """Selects the prompts of the sessions that meet a condition. Other sessions may share them."""
    if PROMPTS not in schema.tables or SESSIONS not in schema.tables:
        return {}
    columns = (each for each in PROMPT_COLUMNS if each in schema.tables[SESSIONS].position)
    used = [
        f"hash IN (SELECT {each} FROM {database}.{SESSIONS} WHERE {sessions} AND {each} NOTNULL)" for each in columns
    ]
    return {PROMPTS: f"({' OR '.join(used) or 0})"}


def remove(store: Target, ids: Iterable[str], *, with_mentions: bool = False) -> Counter[str]:
    """Deletes the conversations, and the prompts that only they use. A child that stays loses its link to them, as it
    does when Hermes deletes one. Returns the number of rows that went, by table."""
    going, schema = of(store, ids), store.schema
    ours = going.get(SESSIONS, "0")
    doomed = [
        (name, f"{condition} AND NOT {prompts(schema, f'NOT {ours}')[name]}")
        for name, condition in prompts(schema, ours).items()
    ]
    for name, condition in mentions(schema, "chosen").items() if with_mentions else ():
        doomed.append((name, f"EXISTS (SELECT 1 FROM {CHOSEN} WHERE {condition})"))
    counts: Counter[str] = Counter()
    for name, condition in (*doomed, *reversed(going.items())):
        counts[name] += store.connection.execute(f"DELETE FROM {quote(name)} WHERE {condition}").rowcount
    if SESSIONS in going and PARENT_COLUMN in schema.tables[SESSIONS].position:
        store.connection.execute(f"UPDATE {SESSIONS} SET {PARENT_COLUMN} = NULL WHERE {PARENT_COLUMN} {_IS_CHOSEN}")
    return +counts


def ancestors(ids: Iterable[str], parents: Mapping[str, str | None]) -> set[str]:
    """Returns the conversations from which any of these descends."""
    found: set[str] = set()
    for name in ids:
        parent = parents.get(name)
        while parent is not None and parent not in found:
            found.add(parent)
            parent = parents.get(parent)
    return found


def _links(table: Table, found: Conditions, schema: Schema, database: str) -> list[str]:
    links = [f"{OWNER_COLUMN} {_IS_CHOSEN}"] if OWNER_COLUMN in table.position else []
    for reference in (each for each in table.foreign_keys if each.parent in found):
        parent = schema.tables[reference.parent]
        keys = reference.parent_columns or parent.key or (parent.rowid_column or "rowid",)
        is_known = parent.name == SESSIONS and reference.columns == (OWNER_COLUMN,)
        if len(keys) == len(reference.columns) and not is_known:
            ours, theirs = (", ".join(map(quote, each)) for each in (reference.columns, keys))
            links.append(
                f"({ours}) IN (SELECT {theirs} FROM {database}.{quote(parent.name)} WHERE {found[parent.name]})"
            )
    return links
