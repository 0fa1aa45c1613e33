"""A branch can have tables and columns that the newest source lacks, as when Hermes made the store anew."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress

from ..rebuild.blueprint import data_tables
from ..sqlitefile.schema import Entry, Schema, Table, create, quote


def widen(schema: Schema, branches: Iterable[Schema]) -> Schema:
    """The schema with all that they have besides. New columns come last, so no old one moves."""
    for branch in branches:
        entries, taken = dict(schema.entries), {entry.name.lower() for entry in schema.entries.values()}
        for table in data_tables(branch):
            if table.name in schema.tables:
                entries[table.name] = _with_columns(entries[table.name], schema.tables[table.name], table)
            elif table.name.lower() not in taken and not _is_shadow(table, branch):
                parts = [
                    branch.entries[table.name],
                    *(each for each in branch.of_type("index") if each.table == table.name),
                ]
                entries.update({each.name: each for each in parts if each.name.lower() not in taken})
        schema = schema if entries == schema.entries else Schema(entries.values())
    return schema


def _is_shadow(table: Table, schema: Schema) -> bool:
    """Of a virtual table, whose parts make sense only together."""
    return any(table.name.startswith(each.name + "_") for each in schema.of_type("table") if each.module)


def _with_columns(entry: Entry, ours: Table, theirs: Table) -> Entry:
    known = {name.lower() for name in ours.position}
    lacking = [column for column in theirs.columns if column.name.lower() not in known and not column.generated]
    with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as model:
        if lacking:
            create(model, entry.sql or "")
            for column in lacking:
                (default,) = model.execute("SELECT quote(?)", (column.default,)).fetchone()
                model.execute(
                    f"ALTER TABLE {quote(ours.name)} ADD {quote(column.name)} {column.affinity} DEFAULT {default}"
                )
            return entry._replace(
                sql=model.execute("SELECT sql FROM sqlite_master WHERE name = ?", (ours.name,)).fetchone()[0]
            )
    return entry
