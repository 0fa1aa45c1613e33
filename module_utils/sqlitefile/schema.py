"""What the schema's statements mean. SQLite itself parses them, in an empty database in memory."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from .. import sqlite_errors
from . import dialect
from .dialect import SqlExtension
from .record import NoneType, RawText, Unknown, text

SEQUENCE = "sqlite_sequence"
# No AUTOINCREMENT counter gets this high by counting. At the maximum, SQLite reports that the disk is full.
ABSURD_ID = 2**62

_CREATE = re.compile(r"CREATE (?:UNIQUE |VIRTUAL )?(TABLE|INDEX|VIEW|TRIGGER)\b", re.IGNORECASE)
_NAME = r"""(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|`[^`]*`|\[[^]]*]|[^\s"'`[]+)"""
_GAP = r"(?:\s|/\*.*?\*/|--[^\n]*\n)*"
_VIRTUAL = re.compile(rf"""CREATE VIRTUAL TABLE{_GAP}{_NAME}{_GAP}USING{_GAP}["'`[]?(\w+)""", re.IGNORECASE | re.DOTALL)
_ORDER = ("table", "index", "view", "trigger")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class SchemaEntry(NamedTuple):
    """A row of sqlite_schema."""

    type: str
    name: str
    table: str
    root: int
    sql: str | None

    @property
    def module(self) -> str | None:
        """The module of a virtual table."""
        match = _VIRTUAL.match(self.sql or "")
        return match.group(1).lower() if match else None


class Column(NamedTuple):
    name: str
    affinity: str
    not_null: bool
    default: Any
    generated: bool

    @property
    def stand_in(self) -> Any:
        """Returns a substitute for a lost value: the default, or else the simplest value that the column accepts."""
        if self.default is None and self.not_null:
            return {"TEXT": "", "BLOB": b""}.get(self.affinity, 0)
        return self.default


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]  # empty for the parent's primary key


@dataclass
class Index:
    name: str
    root: int
    unique: bool
    partial: bool
    columns: tuple[str | None, ...]  # None for an expression
    width: int  # values in an entry, the row's key included


@dataclass
class Table:
    name: str
    root: int = 0
    columns: list[Column] = field(default_factory=list)  # in the order that records hold them
    key: tuple[str, ...] = ()
    rowid_column: str | None = None
    without_rowid: bool = False
    indexes: list[Index] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.position = {column.name: at for at, column in enumerate(self.columns)}
        self._misfits: dict[tuple[type, ...], tuple[tuple[int, ...], int] | None] = {}

    @property
    def keyed_by_rowid(self) -> bool:
        return bool(self.rowid_column) or not self.key

    def key_of(self, rowid: int | None, values: list[Any]) -> tuple[Any, ...]:
        """Returns the key that identifies this row in another copy of the table."""
        return tuple(values[self.position[name]] for name in self.key) if self.key else (rowid,)

    def laid_out(self, values: list[Any], origin: Table) -> list[Any]:
        """Reorders a row of `origin`, this table in another store, by column name. Upgrades leave varying orders."""
        if origin.position == self.position:
            return values
        given = dict(zip(origin.position, values))
        return [given.get(column.name, column.stand_in) for column in self.columns]

    def misfits(self, types: tuple[type, ...]) -> tuple[tuple[int, ...], int] | None:
        """For a record with these types, returns the positions of values that SQLite cannot have stored in this table,
        and how many other values are merely odd. Returns None if the record has the wrong number of values."""
        if types not in self._misfits:
            if len(self._misfits) > 4096:
                self._misfits.clear()
            self._misfits[types] = self._judge(types)
        return self._misfits[types]

    def _judge(self, types: tuple[type, ...]) -> tuple[tuple[int, ...], int] | None:
        # ALTER TABLE leaves old rows short, but adds no key and no NOT NULL column without a default.
        added = self.columns[len(types) :]
        if len(types) > len(self.columns) or any(
            column.name in self.key or (column.not_null and column.default is None) for column in added
        ):
            return None
        impossible, odd = [], 0
        for at, (column, kind) in enumerate(zip(self.columns, types)):
            if kind is Unknown:
                continue
            if column.name == self.rowid_column:
                wrong = kind is not NoneType
            elif kind is NoneType:
                wrong = column.not_null
                odd += column.name in self.key
            elif column.affinity == "TEXT":
                wrong = kind in (int, float)
                odd += kind is bytes
            else:
                wrong = False
                odd += kind in (str, RawText, bytes) and column.affinity in ("INTEGER", "REAL")
                odd += kind in (str, RawText, int, float) and column.affinity == "BLOB"
            if wrong:
                impossible.append(at)
        return tuple(impossible), odd


SCHEMA_TABLE = Table(
    "sqlite_schema",
    root=1,
    columns=[
        Column(name, "INTEGER" if name == "rootpage" else "TEXT", name != "sql", None, False)
        for name in ("type", "name", "tbl_name", "rootpage", "sql")
    ],
)


class Schema:
    """The valid schema entries, without duplicates, and the structure of every table."""

    def __init__(self, entries: Iterable[SchemaEntry]) -> None:
        self.entries: dict[str, SchemaEntry] = {}
        self.rejected: list[SchemaEntry] = []
        self.duplicates: list[SchemaEntry] = []
        # By entry name: those that this SQLite is too old to parse, and the collations and functions that each needs.
        self.too_new: list[str] = []
        self.extensions: dict[str, list[SqlExtension]] = {}
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as model:
            model.text_factory = text
            model.execute("PRAGMA writable_schema = ON")  # allows the names that begin with sqlite_
            for entry in sorted(entries, key=_creation_order):
                # Triggers have their own namespace, separate from tables, indexes and views.
                name = entry.name + (" trigger" if entry.type == "trigger" else "")
                if name in self.entries:
                    self.duplicates.append(entry)
                elif self._admit(model, entry):
                    self.entries[name] = entry
                else:
                    self.rejected.append(entry)
            self.tables = {
                entry.name: self._describe(model, entry) for entry in self.of_type("table") if not entry.module
            }

    def of_type(self, kind: str) -> list[SchemaEntry]:
        return [entry for entry in self.entries.values() if entry.type == kind]

    def trigger(self, name: str) -> SchemaEntry | None:
        return self.entries.get(name + " trigger")

    def register_stand_ins(self, connection: sqlite3.Connection) -> None:
        for extension in self._all_extensions():
            extension.stand_in(connection)

    def _all_extensions(self) -> list[SqlExtension]:
        return list(dict.fromkeys(each for needed in self.extensions.values() for each in needed))

    def _admit(self, model: sqlite3.Connection, entry: SchemaEntry) -> bool:
        known, sql = self._all_extensions(), entry.sql or ""
        if not _create(model, entry, known):
            older = dialect.in_older_words(sql)
            if older == sql or not _create(model, entry._replace(sql=older), known):
                return False
            self.too_new.append(entry.name)
        needed = [each for each in known if _needs(model, entry, each)]
        if needed:
            self.extensions[entry.name] = needed
        return True

    def _describe(self, model: sqlite3.Connection, entry: SchemaEntry) -> Table:
        name = quote(entry.name)
        described = model.execute(f"PRAGMA table_xinfo({name})").fetchall()
        key = tuple(row[1] for row in sorted(described, key=lambda row: row[5]) if row[5])
        columns = [
            Column(column, _affinity(declared), bool(not_null), _default(_affinity(declared), default), hidden == 3)
            for _, column, declared, not_null, default, _, hidden in described
            if hidden != 2  # a virtual column takes no room in a record
        ]
        if entry.name == SEQUENCE:
            # SQLite declares this table without types, so any record of two values would fit it.
            columns = [Column("name", "TEXT", True, None, False), Column("seq", "INTEGER", True, None, False)]
        indexes, without_rowid, key_is_indexed = [], False, False
        for _, index, unique, origin, partial in model.execute(f"PRAGMA index_list({name})").fetchall():
            parts = model.execute(f"PRAGMA index_xinfo({quote(index)})").fetchall()
            key_is_indexed |= origin == "pk"
            if origin == "pk" and parts[-1][1] != -1:
                without_rowid = True
                by_name = {column.name: column for column in columns}
                columns = [by_name[part[2]] for part in parts]
                continue
            root = self.entries[index].root if index in self.entries else 0
            names = tuple(part[2] for part in parts if part[5])
            indexes.append(Index(index, root, bool(unique), bool(partial), names, len(parts)))
        rowid_column = key[0] if key and not key_is_indexed else None
        references = _foreign_keys(model, name)
        return Table(entry.name, entry.root, columns, key, rowid_column, without_rowid, indexes, references)


def add_columns(connection: sqlite3.Connection, table: Table, columns: Iterable[Column]) -> list[Column]:
    """Adds the columns that the table lacks, and returns them."""
    known = {name.lower() for name in table.position}
    lacking = [column for column in columns if column.name.lower() not in known and not column.generated]
    for column in lacking:
        (default,) = connection.execute("SELECT quote(?)", (column.default,)).fetchone()
        required = "NOT NULL" if column.not_null and column.default is not None else ""
        connection.execute(
            f"ALTER TABLE {quote(table.name)} ADD {quote(column.name)} {column.affinity} {required} DEFAULT {default}"
        )
    return lacking


def with_columns(entry: SchemaEntry, table: Table, columns: Iterable[Column]) -> SchemaEntry:
    """A table's definition after `add_columns`."""
    with closing(sqlite3.connect(":memory:")) as model:
        create(model, entry.sql or "")
        if not add_columns(model, table, columns):
            return entry
        query = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
        return entry._replace(sql=model.execute(query, (table.name,)).fetchone()[0])


def create(connection: sqlite3.Connection, sql: str) -> None:
    """Runs a statement from an untrusted schema. It may define an object, and do nothing else."""

    def authorize(action: int, *_: str | None) -> int:
        runs_a_query = action == sqlite3.SQLITE_SELECT and sql.upper().startswith("CREATE TABLE")
        return sqlite3.SQLITE_DENY if runs_a_query else sqlite3.SQLITE_OK

    if not _CREATE.match(sql):
        raise sqlite3.OperationalError("not a CREATE statement")
    connection.set_authorizer(authorize)
    try:
        connection.execute(sql)
    except (sqlite3.Warning, ValueError) as error:
        raise sqlite3.OperationalError(str(error)) from None
    finally:
        connection.set_authorizer(lambda *_: sqlite3.SQLITE_OK)


def _creation_order(entry: SchemaEntry) -> tuple[int, bool]:
    rank = _ORDER.index(entry.type) if entry.type in _ORDER else len(_ORDER)
    return rank, entry.name == SEQUENCE


def _create(model: sqlite3.Connection, entry: SchemaEntry, lacking: list[SqlExtension]) -> bool:
    """Creates the entry in `model`. Each missing collation or function gets a stand-in, and is added to `lacking`."""

    def exists() -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE type = ? AND name = ?"
        return model.execute(query, (entry.type, entry.name)).fetchone() is not None

    if "\0" in entry.name:
        return False
    if entry.module:
        # The module may be missing here, and its shadow tables have entries of their own.
        sql = entry.sql or ""
        return entry.type == "table" and "\0" not in sql and sqlite3.complete_statement(sql + "\n;")
    if entry.name.startswith("sqlite_") and exists():
        return True
    made, extension = False, None
    model.execute("BEGIN")
    try:
        create(model, entry.sql or "")
        made = exists()
    except (sqlite3.Error, UnicodeError) as error:
        if named := sqlite_errors.lacking(error):
            extension = SqlExtension(*named)
    if model.in_transaction:
        model.execute("COMMIT" if made else "ROLLBACK")
    if not extension or extension in lacking:
        return made
    try:
        extension.stand_in(model)
    except sqlite3.Error:
        return False
    lacking.append(extension)
    return _create(model, entry, lacking)


def _needs(model: sqlite3.Connection, entry: SchemaEntry, extension: SqlExtension) -> bool:
    """True if the entry uses the extension. An index can inherit a column's collation without naming it."""
    sql = entry.sql or ""
    if entry.type not in ("table", "index"):
        return False
    if extension.kind == sqlite_errors.FUNCTION:
        return bool(re.search(rf"\b{re.escape(extension.name)}\W?\s*\(", sql, re.IGNORECASE))
    parts = model.execute(f"PRAGMA index_xinfo({quote(entry.name)})").fetchall()
    inherited = extension.name.lower() in (part[4].lower() for part in parts)
    return inherited or dialect.without_collation(sql, extension.name) != sql


def _affinity(declared: str) -> str:
    declared = declared.upper()
    for affinity, marks in (
        ("INTEGER", ("INT",)),
        ("TEXT", ("CHAR", "CLOB", "TEXT")),
        ("BLOB", ("BLOB",)),
        ("REAL", ("REAL", "FLOA", "DOUB")),
    ):
        if any(mark in declared for mark in marks):
            return affinity
    return "NUMERIC" if declared and declared != "ANY" else ""


@lru_cache(1024)
def _default(affinity: str, expression: str | None) -> Any:
    """Returns the value that a column has in rows from before it was added. The value for new rows can differ, and is
    used only for a default that ALTER TABLE refuses."""
    if expression is None:
        return None
    # Evaluate it in a real column, so that affinity applies. Only expressions need the parentheses.
    columns = [f"value {affinity} DEFAULT {clause}" for clause in (expression, f"({expression}\n)")]
    table, row = "CREATE TABLE _default ({})", "INSERT INTO _default DEFAULT VALUES"
    added = [(table.format("first"), row, f"ALTER TABLE _default ADD {column}") for column in columns]
    for statements in (*added, *((table.format(column), row) for column in columns)):
        with closing(sqlite3.connect(":memory:")) as trial, suppress(sqlite3.Error, sqlite3.Warning):
            trial.text_factory = text
            for statement in statements:
                trial.execute(statement)
            return trial.execute("SELECT value FROM _default").fetchone()[0]
    return None


def _foreign_keys(model: sqlite3.Connection, table: str) -> list[ForeignKey]:
    parts: dict[int, list[Any]] = {}
    for row in model.execute(f"PRAGMA foreign_key_list({table})").fetchall():
        parts.setdefault(row[0], []).append(row)
    return [
        ForeignKey(tuple(row[3] for row in rows), rows[0][2], tuple(row[4] for row in rows if row[4]))
        for rows in parts.values()
    ]
