"""Adds the tables and columns that only a branch has, as happens when Hermes has recreated the store."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from ...hermes.tables import SESSIONS, is_store
from ...sqlitefile.schema import Schema, Table, with_columns
from ...writer.blueprint import data_tables


def widen(schema: Schema, branches: Iterable[Schema]) -> Schema:
    """Returns `schema` plus the branches' extra tables and columns. New columns go last, so no old one moves."""
    for branch in branches:
        entries, taken = dict(schema.entries), {entry.name.lower() for entry in schema.entries.values()}
        for table in data_tables(branch):
            if table.name in schema.tables:
                with suppress(sqlite3.Error):
                    entries[table.name] = with_columns(entries[table.name], schema.tables[table.name], table.columns)
            elif table.name.lower() not in taken and not _is_shadow(table, branch):
                indexes = (each for each in branch.of_type("index") if each.table == table.name)
                parts = [branch.entries[table.name], *indexes]
                entries.update({each.name: each for each in parts if each.name.lower() not in taken})
        schema = schema if entries == schema.entries else Schema(entries.values())
    return schema


def with_sessions(schema: Schema, donors: Iterable[Schema]) -> Schema:
    """Borrow the sessions table from a donor if the store's was dropped, since every message needs a session."""
    if is_store(schema) and SESSIONS not in schema.tables:
        for donor in donors:
            if is_store(donor) and SESSIONS in donor.tables:
                return widen(schema, [Schema(each for each in donor.entries.values() if each.table == SESSIONS)])
    return schema


def _is_shadow(table: Table, schema: Schema) -> bool:
    """Whether this is a shadow table of a virtual table. Shadow tables are only usable as a set."""
    return any(table.name.startswith(each.name + "_") for each in schema.of_type("table") if each.module)
