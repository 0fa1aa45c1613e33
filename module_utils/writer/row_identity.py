"""What tells one row from another in a database that has no messages. An id that was counted up does not: a database
that was made anew, or went back, gives it to another row."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..hermes import other_tables
from ..sqlitefile.database import Database
from ..sqlitefile.record import Named
from ..sqlitefile.rows import Row
from ..sqlitefile.schema import Schema, Table
from .blueprint import data_tables, is_shadow

ANY_TABLE = ""  # a column's name says that it holds ids, but not whose

_CREATED = re.compile(r"(created|started|inserted|added)(_?(at|on|time))?|timestamp|ts|time", re.IGNORECASE)
_ID = re.compile(r"(?i:(^|_)(id|ref|rowid)|^parent)$|(?<=[a-z])(Id|ID)$")
_BOOKKEEPING = re.compile(r"(^|_)(meta(data)?|versions?|migrations?|schema|settings?|config)$", re.IGNORECASE)


def is_bookkeeping(table: Table) -> bool:
    """Every database of one program may have the same rows there."""
    return bool(_BOOKKEEPING.search(table.name))


def counts_up(schema: Schema, name: str) -> bool:
    definition = (schema.entries[name].sql or "").upper()
    return bool(schema.tables[name].rowid_column) and "AUTOINCREMENT" in definition


def is_numbered(schema: Schema, table: Table) -> bool:
    """Whether its rows just get the next id. A version, a year or another table's id means something."""
    if not table.keyed_by_rowid or table.rowid_column in references(schema, table):
        return False
    if counts_up(schema, table.name):
        return True
    is_parent = any(table.name in references(schema, each).values() for each in schema.tables.values())
    return is_parent or (not is_bookkeeping(table) and bool(not table.rowid_column or _ID.search(table.rowid_column)))


def references(schema: Schema, table: Table) -> dict[str, str]:
    """Returns the columns that hold, or may hold, the integer key of a row, each with that row's table."""
    parents = {name.lower(): each for name, each in schema.tables.items() if each.rowid_column}
    found: dict[str, str | None] = {}
    for key in table.foreign_keys:
        parent = parents.get(key.parent.lower())
        for column, target in zip(key.columns, key.parent_columns or (parent.key if parent else key.columns)):
            is_its_id = parent and target.lower() == (parent.rowid_column or "").lower()
            found[column] = parent.name if parent and is_its_id else None
    for each in (each for each in table.columns if each.name not in found and each.affinity not in ("TEXT", "REAL")):
        known = other_tables.parent_of(schema, table.name, each.name)
        found[each.name] = known or _by_name(each.name, table, parents)
    return {column: parent for column, parent in found.items() if parent is not None and column in table.position}


def _by_name(column: str, table: Table, parents: dict[str, Table]) -> str | None:
    stem, is_key = _ID.sub("", column).lower(), column == table.rowid_column
    plurals = (f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
    if stem == column.lower():
        return ANY_TABLE if not is_key and any(each in parents for each in plurals) else None
    named = [each for name, each in parents.items() if stem and name in (stem, *plurals)] or [
        each
        for name, each in parents.items()
        if stem and (name.rpartition("_")[2] in (stem, *plurals) or (each.rowid_column == column and not is_key))
    ]
    if is_key:
        return named[0].name if len(named) == 1 and named[0].name != table.name else None
    return named[0].name if len(named) == 1 else ANY_TABLE


def are_alike(one: Named, other: Named) -> bool:
    """Whether two rows with the same id are surely versions of one row."""
    names = [name for name in one if name in other]
    if all(one[name] == other[name] for name in names):
        return True
    if are_unlike(one, other) or not any(_CREATED.fullmatch(name) and one[name] for name in names):
        return False
    texts = [name for name in names if isinstance(one[name], str) and not _CREATED.fullmatch(name)]
    return any(map(_ID.search, texts)) or any(one[name] == other[name] for name in texts[:1])


def are_unlike(one: Named, other: Named) -> bool:
    """Whether they were made at other times, or belong to other things."""
    fixed = (name for name in one if _CREATED.fullmatch(name) or (_ID.search(name) and isinstance(one[name], str)))
    return any(one[name] != other[name] for name in fixed if one[name] is not None and other.get(name) is not None)


def has_newest_rows(database: Database, of: Database) -> bool:
    """Whether it has the last row of each table of the other, as a later state of that would."""
    for table in telling_tables(of.schema):
        for row in (of.edge_rows(table.name, last=True) or [])[-1:]:
            ours = database.schema.tables.get(table.name)
            near = database.edge_rows(table.name, last=True) if ours and ours.without_rowid else None
            twins: Sequence[Row | None] = near or [database.row(table.name, row.rowid) if ours else None]
            if not any(ours and each and _is_same(table, row.values, ours, each.values) for each in twins):
                return False
    return True


def _is_same(table: Table, values: list[object], other: Table, others: list[object]) -> bool:
    ours, theirs = dict(zip(table.position, values)), dict(zip(other.position, others))
    if table.keyed_by_rowid:
        return bool(values and others) and are_alike(ours, theirs)
    return all(name in ours and ours[name] == theirs.get(name) for name in table.key)


def telling_tables(schema: Schema) -> list[Table]:
    """Leaves out the tables that may be alike in all the databases of one program."""
    tables = [each for each in data_tables(schema) if each.name.endswith("_content") or not is_shadow(each, schema)]
    return [each for each in tables if not is_bookkeeping(each)] or tables
