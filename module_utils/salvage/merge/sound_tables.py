"""Lets SQLite copy the newest source's undamaged tables, which is many times faster than reading their pages.

A table is sound if its pages and index pages are intact and SQLite finds that they agree. Its rows are still checked,
and any suspect row is left to the page reader.
"""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice, zip_longest

from ... import progress
from ...errors import NoSpace
from ...hermes import search, tables
from ...hermes.tables import MESSAGES, META, PROMPTS, SESSIONS, TIME_COLUMNS
from ...host import capture, disk, files
from ...process import threads
from ...sqlitefile.pages import SIDECARS
from ...sqlitefile.rows import INVALID_TEXT, ZEROS, rows_on
from ...sqlitefile.schema import Table
from ...writer import checks
from ...writer.blueprint import data_tables, intact_families
from ...writer.connection import attached, connect
from ...writer.indexing import IndexBuild
from ...writer.table_writer import TableWriter
from ..read.source import Source
from . import altered_rows
from .table_output import TableOutput

# By table, the rowids that the page reader must check. A table that is not listed must be read in full.
Suspects = dict[str, set[int]]

_MOST_SUSPECTS = 10_000


class SoundTables:
    def __init__(self, source: Source, scratch: str) -> None:
        self._source, self._copy = source, os.path.join(scratch, "sound.db")
        self._suspects: Suspects = {}
        self._copied: Suspects = {}
        self._early_index: IndexBuild | None = None
        self.search_agrees = False  # the external-content index matches the messages exactly

    def find(self, *, begin_search: bool) -> None:
        source = self._source
        if not checks.CHECKS_SINGLE_TABLES or not source.database.schema_intact or source.borrowed:
            return
        # After any failure here, such as a bad sector, the page reader does the work instead.
        with suppress(NoSpace, OSError, sqlite3.Error):
            disk.require(os.path.dirname(self._copy), 2 * source.pages.count * source.pages.page_size, "a copy")
            capture.copy_as_read(source.pages, self._copy)
            if begin_search:
                self._begin_search()
            self._examine(list(filter(self._is_whole, data_tables(source.schema))))
        if not self._suspects:
            self.close()

    def copy_into(self, outputs: dict[str, TableOutput], connection: sqlite3.Connection) -> Suspects:
        """Returns the tables that were copied, each with the suspect rowids that were left out."""
        if self._suspects:
            with attached(connection, self._copy) as other:
                for name, suspects in self._suspects.items():
                    self._copy_table(other, outputs[name], suspects)
        if MESSAGES not in self._copied or not self._early_index:
            self.close()
        return self._copied

    def search_begun(self, outputs: dict[str, TableOutput]) -> IndexBuild | None:
        """Returns the index that was begun from the source, if its input is unchanged in the new store."""
        if self._early_index and not all(self._is_same(outputs.get(name)) for name in self._inputs(self._early_index)):
            self._discard_index()
        return self._early_index

    def close(self) -> None:
        self._discard_index()
        for suffix in ("", *SIDECARS):
            files.remove(self._copy + suffix)

    def _begin_search(self) -> None:
        """Starts on the slowest index already: search takes longest to build, and most damage spares the messages."""
        source, folder = self._source, os.path.dirname(self._copy)
        families = intact_families(source.schema)
        if source.is_store and families and disk.free_bytes(folder) > 2 * disk.file_size(self._copy) + disk.reserve():
            # With external content, the trigram index leaves out most of the text.
            slowest = families[0] if families[-1].content else families[-1]
            self._early_index = IndexBuild(self._copy, slowest, folder, source.pages.header.encoding)
            trees = source.survey.trees  # the survey is slow, so it comes after the build has begun
            if not all(name in trees and trees[name].intact for name in self._inputs(self._early_index)):
                self._discard_index()

    def _discard_index(self) -> None:
        index, self._early_index = self._early_index, None
        if index:
            index.discard()

    def _inputs(self, index: IndexBuild) -> set[str]:
        """The tables and views that the index's trigger may read."""
        words, schema = _words(index.family.triggers[0].sql or ""), self._source.schema
        relations = {each.name for each in (*schema.of_type("table"), *schema.of_type("view"))}
        return {name for name in relations if _words(name) <= words and name != index.family.table.name}

    def _is_same(self, output: TableOutput | None) -> bool:
        if not output:
            return False
        table, account = output.table, output.account
        if table.name == MESSAGES:
            untouched = account.complete and not (account.from_older or account.renumbered or account.quarantined)
            has_all = account.rows == self._source.survey.trees[MESSAGES].cell_count
            return MESSAGES in self._copied and untouched and has_all
        try:
            with closing(connect(self._copy)) as connection:
                theirs = TableWriter(connection, self._source.schema.tables[table.name])
                return all(one == other for one, other in zip_longest(theirs.having(), output.writer.having()))
        except sqlite3.Error:
            return False

    def _examine(self, whole: list[Table]) -> None:
        source = self._source
        current = source.is_store and search.is_current(source.schema, source.meta)
        with threads.beside(partial(self._ask_sqlite, whole, current)) as asked:
            flawed = {table.name: self._flawed(table) for table in whole}
        source.consistent = set(asked.result())
        mixed = source.lost_writes
        for table in whole:
            if mixed and (table.name in (MESSAGES, SESSIONS) or mixed.has_pages_of(table.name)):
                continue  # a table and its indexes can agree, and all be out of date
            odd, doubted = flawed[table.name], asked.result().get(table.name)
            if odd is not None and doubted is not None and (table.rowid_column or not odd | doubted):
                self._suspects[table.name] = odd | doubted

    def _copy_table(self, other: str, output: TableOutput, suspects: set[int]) -> None:
        name = output.table.name
        if not output.account.dropped and output.table.position == self._source.schema.tables[name].position:
            progress.report(f"copying {name}")
            with suppress(sqlite3.IntegrityError):
                count = output.writer.copy_from(other) - sum(output.writer.delete((rowid,)) for rowid in suspects)
                output.account.rows_by_source[self._source.label] += count
                self._copied[name] = suspects

    def _is_whole(self, table: Table) -> bool:
        source = self._source
        names = [table.name, *(index.name for index in table.indexes)]
        statements = (source.schema.entries[name].sql or "" for name in names if name in source.schema.entries)
        return (
            bool(source.survey.trees[table.name].leaves)
            and all(source.survey.trees[name].intact for name in names)
            and table.name not in source.placement.leaves
            and not table.without_rowid
            # These two tables need the page reader, which drops some rows or checks their hash.
            and not (source.is_store and table.name in (META, PROMPTS))
            # Under a collation, an altered value can still compare equal to its index entry.
            and not any("COLLATE" in statement.upper() for statement in statements)
        )

    def _flawed(self, table: Table) -> set[int] | None:
        survey, found = self._source.survey, set()
        pages = survey.trees[table.name].leaves.pages
        for done, node in enumerate(map(survey.pages.node, pages)):
            if not done % 512:
                progress.report(f"reading {table.name}", done, len(pages))
            if not node:
                return None
            for row in rows_on(survey, node, table):
                if row.flaw:
                    found.add(row.rowid)
                    if row.flaw not in (ZEROS, INVALID_TEXT) or len(found) > _MOST_SUSPECTS:
                        return None
        return found

    def _ask_sqlite(self, whole: list[Table], search_is_current: bool) -> dict[str, set[int] | None]:
        """Returns the suspect rowids of each table that agrees with its indexes, or None where there are too many."""
        source, doubted = self._source, {}
        with closing(connect(self._copy, disposable=True)) as connection:
            for table in (each for each in whole if not checks.integrity(connection, each.name)):
                found = list(islice(self._doubted(connection, table, search_is_current), _MOST_SUSPECTS + 1))
                doubted[table.name] = set(found) if len(found) <= _MOST_SUSPECTS else None
            family = search.intact_family(search.BASE, source.schema) if MESSAGES in doubted else None
            if family and checks.COMPARES_CONTENT and altered_rows.can_use(family, source):
                # The check is an INSERT. Without BEGIN, its commit would wait for the early indexing to end.
                connection.execute("BEGIN")
                self.search_agrees = not checks.search_index(connection, family)
        return doubted

    def _doubted(self, connection: sqlite3.Connection, table: Table, search_is_current: bool) -> Iterator[int]:
        source = self._source
        column = TIME_COLUMNS.get(table.name) if source.is_store else None
        if column in table.position:
            query = f"SELECT rowid FROM {table.name} WHERE ifnull({column}, 0) NOT BETWEEN ? AND ?"
            yield from (rowid for (rowid,) in connection.execute(query, tables.time_range()))
        trees = source.survey.trees
        inline = [name for name in search.FAMILIES if f"{name}_content" in trees]
        if table.name == MESSAGES and search_is_current and inline:
            readable = [name for name in inline if trees[f"{name}_content"].intact]
            if readable:
                yield from checks.unlike_their_copies(connection, readable[0])
            else:
                yield from (rowid for (rowid,) in connection.execute(f"SELECT id FROM {MESSAGES}"))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
