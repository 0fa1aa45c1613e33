"""A source that diverged from the newest one, read as a branch: the rows and definitions that it adds to the store."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from ...hermes import marks, migrations
from ...hermes.tables import LEASES, MESSAGES, SESSIONS, is_store
from ...sqlitefile.record import Named
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Schema, Table, with_columns
from ...text import first_of
from ...writer.blueprint import data_tables, is_shadow
from ..read import rowids
from ..read.search_evidence import SEARCH, SearchEvidence
from ..read.source import Source
from ..read.table_reader import DENIED, TableReader
from ..sources.source_set import SourceSet
from .table_output import TableOutput
from .unite import Found, as_time

_NAMES_SHOWN = 12


class SourceBranch:
    """The branch's own older copies fill its holes. In a merge, the branch also offers its rows from before the fork,
    which the store has deleted or lost since."""

    def __init__(self, source: Source, fork: int, messages: TableOutput, sources: SourceSet) -> None:
        reader = source.reader(MESSAGES)
        assert reader
        self._source, self._reader, self._output, self._sources = source, reader, messages, sources
        self._after = 0 if sources.options.merge else fork
        self._filled: set[int] = set()
        self.fork = fork
        self.highest_id = max(source.counter(MESSAGES), source.highest_rowid(MESSAGES))
        last_shared = None if sources.options.merge else reader.find(fork)
        self.forked_at = self._time(last_shared) if last_shared else float("-inf")

    def messages(self) -> Iterator[Found]:
        """Yields sound rows at once, and flawed rows at the end, when the holes are known."""
        copies = SearchEvidence(self._source, self._reader)
        flawed: dict[int, Row] = {}
        yield from self._own(copies, flawed)
        yield from self._mended(copies, flawed)

    def rows(self, output: TableOutput) -> Iterator[Found]:
        return rows_of(self._source, output, self._sources, max(self.forked_at, 0.0))

    def lost(self) -> int | None:
        if any(high > self._after for _, high in self._reader.gaps):
            return None
        return sum(rowid > self._after and rowid not in self._filled for rowid in self._reader.missing)

    def _own(self, copies: SearchEvidence, flawed: dict[int, Row]) -> Iterator[Found]:
        given = rowids.RowidSet()
        for row in self._reader.rows():
            if row.values and row.rowid > self._after and row.flaw != DENIED and row.rowid not in given:
                copies.examine(row)
                self._output.adapt(row, self._reader.table)
                if row.flaw:
                    flawed.setdefault(row.rowid, row)
                else:
                    flawed.pop(row.rowid, None)
                    given.add(row.rowid)
                    yield self._source.label, row

    def _mended(self, copies: SearchEvidence, flawed: dict[int, Row]) -> list[Found]:
        found = self._from_earlier(flawed) if flawed or self._reader.has_holes else {}
        for rowid, known in self._reader.missing.items():
            known = {**known, "id": rowid}
            if rowid > self._after and rowid not in found and copies.restore_text(rowid, known, altered=False):
                found[rowid] = self._completed(Row(rowid, [], b"", "only its text is left"), known)
        for rowid, row in flawed.items():
            if rowid not in found:
                message = self._output.named(row.values)
                copies.restore_text(rowid, message, altered=SEARCH in row.disputed)
                found[rowid] = self._completed(row, message)
        self._filled = set(found)
        return list(found.values())

    def _completed(self, row: Row, known: Named) -> Found:
        """Fill in lost columns. A lost time is taken from a nearby message, so a rerun gives the same row."""
        near = (self._reader.find(row.rowid - step) for step in range(1, 200))
        when = next((self._time(each) for each in near if each), 0.0)
        row.values = list(self._output.completed(known, when or max(self.forked_at, 0.0)).values())
        return self._source.label, row

    def _time(self, row: Row) -> float:
        return as_time(row.values[self._reader.table.position["timestamp"]])

    def _from_earlier(self, flawed: dict[int, Row]) -> dict[int, Found]:
        """Take rows known to be lost from any older copy. A row in a gap that an intact copy lacks was deleted."""
        found: dict[int, Found] = {}
        gaps = self._reader.gaps
        for source in self._sources.earlier_than(self._source):
            if reader := source.reader(MESSAGES):
                for row in self._wanted(reader, flawed, gaps):
                    found.setdefault(row.rowid, (source.label, row))
                if reader.tree.intact:
                    gaps, reached = [], source.highest_rowid(MESSAGES)
                    lacking = {*flawed, *self._reader.missing} - found.keys()
                    if not any(self._after < rowid <= reached for rowid in lacking):
                        break
        return found

    def _wanted(self, reader: TableReader, flawed: dict[int, Row], gaps: list[rowids.Span]) -> Iterator[Row]:
        for row in reader.in_order():
            in_gap = rowids.within(gaps, row.rowid) and not self._reader.find(row.rowid)
            if row.rowid > self._after and (row.rowid in flawed or row.rowid in self._reader.missing or in_gap):
                self._output.adapt(row, reader.table)
                row.uncertain = in_gap
                yield row


def rows_of(branch: Source, output: TableOutput, sources: SourceSet, when: float) -> Iterator[Found]:
    """Yields flawed rows last, so that a sound version from an older copy is inserted first."""
    flawed: list[Found] = []
    # Nothing but the mark itself need show that a merged store is of a later release.
    keeps_marks = not (sources.is_newer(branch) or (sources.options.merge and branch.is_store))
    for source in chain([branch], sources.earlier_than(branch)):
        reader = source.reader(output.table.name)
        if not reader:
            break
        for row in (each for each in reader.rows() if each.values and each.flaw != DENIED):
            if not keeps_marks and marks.is_mark(output.table.name, reader.table.key_of(row.rowid, row.values)):
                continue
            _lay_out(row, source, reader.table, output)
            row.uncertain = source is not branch
            if row.flaw:
                row.values = list(output.completed(output.named(row.values), when).values())
                flawed.append((source.label, row))
            else:
                yield source.label, row
        if reader.has_holes and source is branch:
            output.account.unnamed = None
        if not (reader.has_holes or flawed):
            break
    yield from flawed


def _lay_out(row: Row, source: Source, origin: Table, output: TableOutput) -> None:
    named = migrations.with_its_prompt(dict(zip(origin.position, row.values)), output.table, source.prompt)
    row.values = [named.get(name) for name in origin.position]
    output.adapt(row, origin)


def with_branches(sources: SourceSet) -> tuple[Schema, list[str]]:
    """Returns the new store's schema, and notes. A newer release's tables and columns stay out: an older Hermes may
    fail on them, and a migration that finds its column there is skipped."""
    schema, notes = sources.base.schema, []
    for source, _ in sources.branches():
        if sources.is_newer(source):
            fit = {name for name, table in source.schema.tables.items() if marks.suits_any_release(table)}
            lacking = fit - schema.tables.keys()
            schema = widen(schema, [Schema(each for each in source.schema.entries.values() if each.table in lacking)])
            notes += left_out(source.schema, schema, source.label)
        else:
            schema = widen(schema, [source.schema])
    return schema, notes


def left_out(newer: Schema, older: Schema, where: str) -> list[str]:
    """Returns a note that names what only the newer release has a place for."""
    names = []
    for table in (each for each in data_tables(newer) if each.name not in LEASES and not is_shadow(each, newer)):
        ours = older.tables.get(table.name)
        names += (
            [f"{table.name}.{each}" for each in table.position if each not in ours.position] if ours else [table.name]
        )
    if not names:
        return []
    listed = ", ".join(first_of(sorted(names, key=lambda name: "." in name), _NAMES_SHOWN))
    return [f"Only the newer release has these tables and columns, so their values stay in {where}: {listed}."]


def widen(schema: Schema, branches: Iterable[Schema]) -> Schema:
    """Returns `schema` plus the branches' extra tables and columns, as they have when Hermes has recreated the
    store. New columns go last, so no old one moves."""
    for branch in branches:
        entries, taken = dict(schema.entries), {entry.name.lower() for entry in schema.entries.values()}
        for table in data_tables(branch):
            if table.name in schema.tables:
                with suppress(sqlite3.Error):
                    entries[table.name] = with_columns(entries[table.name], schema.tables[table.name], table.columns)
            elif table.name.lower() not in taken and not is_shadow(table, branch):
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
