"""The changes between two files that have no page in common, found by comparing rows."""

from __future__ import annotations

from collections.abc import Container, Iterable
from contextlib import ExitStack, closing

from ...hermes import tables
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import quote
from ...writer.blueprint import data_tables
from ...writer.changes import Changes
from ...writer.connection import connect
from ...writer.table_writer import TableWriter


def between(before: str, after: str, left_out: Container[str] = ()) -> Changes:
    """Both files must be sound stores that we built."""
    with ExitStack() as stack:
        old, new = (Database(stack.enter_context(PageFile(path))) for path in (before, after))
        changes = Changes(new.schema, sequences=new.counters() or {})
        connections = [stack.enter_context(closing(connect(path))) for path in (before, after)]
        for table in (each for each in data_tables(new.schema) if each.name not in left_out):
            origin = old.schema.tables.get(table.name)
            # A table that an upgrade has given another key is a new one.
            earlier = TableWriter(connections[0], origin) if origin and origin.key == table.key else None
            _compare_rows(changes, earlier, TableWriter(connections[1], table))
    return changes


def are_alike(before: str, after: str, names: Iterable[str]) -> bool:
    """Whether `between` would find no change in these tables. It holds no row in memory."""
    with ExitStack() as stack:
        schemas = [Database(stack.enter_context(PageFile(path))).schema for path in (before, after)]
        connections = [stack.enter_context(closing(connect(path))) for path in (before, after)]
        for name in names:
            if not all(name in each.tables for each in schemas):
                return False
            old, new = (TableWriter(each, schema.tables[name]) for each, schema in zip(connections, schemas))
            counts = {each.execute(f"SELECT count(*) FROM {quote(name)}").fetchone() for each in connections}
            if len(counts) > 1 or any(
                new.get(old.table.key_of(rowid, values)) != new.table.laid_out(values, old.table)
                for rowid, values in old.having()
            ):
                return False
    return True


def has_tables_of(path: str, other: str) -> bool:
    with PageFile(path) as ours, PageFile(other) as theirs:
        return {table.name for table in data_tables(Database(theirs).schema)} <= Database(ours).schema.tables.keys()


def _compare_rows(changes: Changes, old: TableWriter | None, new: TableWriter) -> None:
    table, name = new.table, new.table.name
    changes.written[name], changes.deleted[name], changes.earlier[name] = {}, [], {}
    if old:
        for rowid, values in old.having():
            key, was = old.table.key_of(rowid, values), table.laid_out(values, old.table)
            now = new.get(key)
            if now != was and not tables.is_bookkeeping(name, key):
                changes.earlier[name][key] = Row(rowid, was, b"")
                if now is None:
                    changes.deleted[name].append(key)
    for rowid, values in new.having():
        key = table.key_of(rowid, values)
        if key in changes.earlier[name] or not ((old and old.get(key)) or tables.is_bookkeeping(name, key)):
            changes.written[name][key] = Row(rowid, values, b"")
