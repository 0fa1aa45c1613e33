"""Finds the work that Hermes would take up from a store that we built, and marks what has been done since."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from ..hermes.ledgers import CHANGED_AT, LEDGERS, Ledger
from ..sqlitefile.database import schema_of
from ..sqlitefile.record import Named
from ..sqlitefile.schema import Table, quote
from .connection import REFUSALS, commit, connect
from .table_writer import Key

Work = dict[Ledger, list[Key]]
# What other states have of each row, which may be only some columns. None stands for a row that was pruned.
Versions = Mapping[Ledger, Mapping[Key, Sequence["Named | None"]]]


def find(path: str) -> Work:
    tables, found = schema_of(path).tables, {}
    with closing(connect(path)) as connection:
        for ledger in LEDGERS:
            table = tables.get(ledger.table)
            if table and table.key and table.position.keys() >= set(ledger.columns):
                query = f"SELECT {', '.join(map(quote, table.key))} FROM {ledger.table} WHERE {ledger.is_owed}"
                # After a rollback the store may be a damaged one, and then Hermes' own query fails too.
                with suppress(*REFUSALS):
                    found[ledger] = connection.execute(query).fetchall()
    return {ledger: keys for ledger, keys in found.items() if keys}


def ids(work: Work) -> dict[str, list[str]]:
    """Returns the rows as a report lists them: by table."""
    return {ledger.table: sorted(str(key[-1]) for key in keys) for ledger, keys in work.items() if keys}


def settle(path: str, versions: Versions) -> Work:
    """Brings each row as far as the furthest of its versions. Returns those that are no longer owed."""
    tables, done = schema_of(path).tables, Work()
    with closing(connect(path)) as connection:
        connection.execute("BEGIN")
        for ledger, rows in versions.items():
            table = tables[ledger.table]
            done[ledger] = [key for key, each in rows.items() if _settle(connection, ledger, table, key, each)]
        commit(connection)
    return done


def _settle(
    connection: sqlite3.Connection, ledger: Ledger, table: Table, key: Key, versions: Sequence[Named | None]
) -> bool:
    where = " AND ".join(f"{quote(name)} IS ?" for name in table.key)

    def is_done(row: Named) -> bool:
        # A column that the version lacks is taken from the row itself.
        given = [name for name in ledger.columns if name in row]
        columns = ", ".join(f"? AS {name}" if name in given else name for name in ledger.columns)
        query = f"SELECT 1 FROM (SELECT {columns} FROM {ledger.table} WHERE {where}) WHERE {ledger.is_owed}"
        return not connection.execute(query, [*(row[name] for name in given), *key]).fetchall()

    def how_far(row: Named) -> tuple[bool, float]:
        at = row.get(CHANGED_AT)
        return is_done(row), at if isinstance(at, float) else 0

    furthest = max(filter(None, versions), key=how_far, default={})
    is_finished = not furthest or is_done(furthest)
    if is_finished:
        connection.execute(f"UPDATE {ledger.table} SET {ledger.give_up} WHERE {where}", key)
    wanted = table.position if ledger.progress is None else ledger.progress
    if names := [name for name in wanted if name in furthest and name in table.position]:
        changes = ", ".join(f"{quote(name)} = ?" for name in names)
        connection.execute(f"UPDATE {ledger.table} SET {changes} WHERE {where}", [*map(furthest.get, names), *key])
    return is_finished
