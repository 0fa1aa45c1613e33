"""Makes a new store: tables first, then whatever is derived from their rows, and triggers last."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from .. import progress
from ..errors import StatedbError
from ..hermes.search import Family
from ..hermes.tables import LAYOUT_KEY, META, is_store
from ..host import files
from ..sqlite_errors import is_of_the_disk
from ..sqlitefile.header import FileHeader
from ..sqlitefile.schema import SEQUENCE, SchemaEntry, create, quote
from . import indexing, trial
from .blueprint import USE_HERMES_PYTHON, Blueprint, data_tables, other_search_tables
from .connection import connect, exists, sqlite_name, uri
from .table_writer import TableWriter


class Builder:
    def __init__(self, path: str, blueprint: Blueprint, header: FileHeader) -> None:
        self.blueprint, self._path, self._header = blueprint, path, header
        blueprint.require_buildable()
        files.create(path).close()
        self.connection = connect(path, disposable=True)
        for name, value in (
            ("page_size", header.page_size),
            ("encoding", f"'{sqlite_name(header.encoding)}'"),
            ("auto_vacuum", header.auto_vacuum),
            ("journal_mode", "MEMORY"),
            ("application_id", header.application_id),
            ("user_version", header.user_version),
        ):
            self.connection.execute(f"PRAGMA {name} = {value}")
        schema = blueprint.schema
        if schema.extensions:
            # A stand-in function cannot evaluate a CHECK constraint that needs the real function.
            self.connection.execute("PRAGMA ignore_check_constraints = ON")
        schema.register_stand_ins(self.connection)
        self.connection.execute("BEGIN")
        unique = {index.name for table in schema.tables.values() for index in table.indexes if index.unique}
        # Create unique indexes before the rows, so that a conflict is raised when the older of two rows is inserted.
        self._late_indexes = [entry for entry in blueprint.entries("index") if entry.name not in unique]
        for entry in (*blueprint.entries("table"), *blueprint.entries("index")):
            if not entry.module and entry not in self._late_indexes:
                self._create(entry)
        self.writers = {table.name: TableWriter(self.connection, table) for table in data_tables(schema)}

    def close(self) -> None:
        self.connection.close()

    def index_rows(self) -> None:
        progress.report("building indexes")
        for entry in self._late_indexes:
            self._create(entry)

    def finish(
        self,
        sequences: dict[str, int],
        begun: indexing.IndexBuild | None = None,
        *,
        for_use: bool = True,
        keep_layout: bool = False,
    ) -> None:
        """`begun` is a search index already being built from these same rows. A store `for_use` must accept writes."""
        raise_sequences(self.connection, sequences)
        self._declare_virtual_tables()
        for entry in self.blueprint.entries("view"):
            if not exists(self.connection, entry.name):
                self._create(entry)
        self._index_other_search_tables()
        self.build_search(self.blueprint.families, begun)
        has_layout = keep_layout or self.blueprint.has_external_search
        if META in self.writers and is_store(self.blueprint.schema) and not has_layout:
            self.writers[META].delete((LAYOUT_KEY,))  # the key would claim an external-content layout
        for entry in self.blueprint.triggers():
            self._create(entry)
        self.connection.execute("COMMIT")
        if for_use and is_store(self.blueprint.schema):
            self._drop_blocking_triggers()
        self.connection.execute(f"PRAGMA journal_mode = {'WAL' if self._header.wal_mode else 'DELETE'}")

    def _drop_blocking_triggers(self) -> None:
        found = trial.blocking_triggers(self.connection, self.blueprint.schema, self.blueprint.entries("trigger"))
        for name, cause in found.items():
            self.connection.execute(f"DROP TRIGGER {quote(name)}")
            note = f"The trigger {name!r} was left out, because it makes Hermes' writes fail: {cause}."
            self.blueprint.notes.append(note)

    def _create(self, entry: SchemaEntry) -> None:
        try:
            create(self.connection, entry.sql or "")
        except sqlite3.OperationalError as error:
            if is_of_the_disk(error):
                raise
            cause = f"SQLite {sqlite3.sqlite_version} cannot create the {entry.type} {entry.name!r}: {error}."
            raise StatedbError(cause, USE_HERMES_PYTHON, code="cannot_build") from None

    def _declare_virtual_tables(self) -> None:
        """Adds each virtual table directly to sqlite_master; its shadow tables were already carried over as data. This
        preserves even a table whose module we lack."""
        entries = [entry for entry in self.blueprint.entries("table") if entry.module]
        if not entries:
            return
        execute = self.connection.execute
        version = execute("PRAGMA schema_version").fetchone()[0]
        execute("PRAGMA writable_schema = ON")
        for entry in entries:
            execute("INSERT INTO sqlite_master VALUES ('table', ?, ?, 0, ?)", (entry.name, entry.name, entry.sql))
        execute(f"PRAGMA schema_version = {version + 1}")
        execute("COMMIT")
        execute("PRAGMA writable_schema = RESET")
        execute("BEGIN")

    def _index_other_search_tables(self) -> None:
        for name in other_search_tables(self.blueprint.schema):
            # FTS5 can only open a valid empty index, which has a totals row, a structure row and a version.
            self.connection.execute(f"INSERT INTO {quote(name + '_data')} VALUES (1, x''), (10, zeroblob(7))")
            self.connection.execute(f"INSERT OR IGNORE INTO {quote(name + '_config')} VALUES ('version', 4)")
            self.connection.execute(f"INSERT INTO {quote(name)} ({quote(name)}) VALUES ('rebuild')")

    def build_search(self, families: Iterable[Family], begun: indexing.IndexBuild | None = None) -> None:
        lacking = [family for family in families if not exists(self.connection, family.table.name)]
        for family in lacking:
            if family.view and not exists(self.connection, family.view.name):
                self._create(family.view)
            self._create(family.table)
        if lacking:
            indexing.fill(self.connection, self._path, lacking, begun)


def raise_sequences(connection: sqlite3.Connection, sequences: dict[str, int]) -> None:
    """Raises the AUTOINCREMENT counters, so that no id that was ever assigned is assigned again."""
    if not exists(connection, SEQUENCE):
        return
    connection.execute(f"DELETE FROM {SEQUENCE} WHERE seq = 0")  # copying an empty table leaves such a row
    update = f"UPDATE {SEQUENCE} SET seq = max(seq, ?) WHERE name = ?"
    insert = f"INSERT INTO {SEQUENCE} SELECT name, ? FROM sqlite_master WHERE name = ?"
    for name, value in sequences.items():
        if not connection.execute(update, (value, name)).rowcount:
            connection.execute(insert, (value, name))


def compact(path: str, blueprint: Blueprint) -> None:
    """Merge the segments of each search index, and leave out the free pages. A plain VACUUM would copy to /tmp."""
    progress.report("compacting")
    with closing(connect(path, disposable=True)) as connection:
        (mode,) = connection.execute("PRAGMA journal_mode").fetchone()
        connection.execute("PRAGMA journal_mode = OFF")
        for name in (family.table.name for family in blueprint.families):
            connection.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
        files.create(path + ".compact").close()
        connection.execute("VACUUM INTO ?", (uri(path + ".compact"),))
    with closing(connect(path + ".compact", disposable=True)) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")
    os.rename(path + ".compact", path)
