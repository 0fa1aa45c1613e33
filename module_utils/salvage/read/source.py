"""One file to salvage from."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from functools import cached_property

from ...catalog.past.earlier import EarlierRows
from ...health import foreign_wal
from ...hermes import search, tables
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.schema import SEQUENCE, Schema, Table
from ...sqlitefile.survey import Survey
from ...writer.blueprint import is_derived
from ...writer.connection import connect
from ...writer.row_identity import counts_up
from . import lost_schema, lost_writes
from .detached_pages import DetachedPages, HeldBefore, place
from .index_evidence import IndexEvidence
from .lost_writes import LostWrites
from .mixed_reader import MixedReader
from .table_reader import TableReader


class Source:
    def __init__(self, label: str, path: str, scratch: str) -> None:
        self.label = label
        self.pages = pages = PageFile(path)
        self.database = Database(pages)
        misfit = foreign_wal.judge(self.database)
        if misfit:
            pages.close()
            self.pages = pages = PageFile(path, log="none")
            self.database = Database(pages)
        self.schema, self.earlier = self.database.schema, EarlierRows(path)
        self.notes: list[str] = []
        self.doubts: list[str] = []  # reasons why commits may be missing without a trace in any table
        self.guessed: set[str] = set()  # trees whose root page number comes from a donor
        self.schema_doubts: list[str] = []
        self.held_before: HeldBefore = lambda *_: False
        self.consistent: set[str] = set()  # tables that are proven to agree with their indexes
        self._readers: dict[str, TableReader] = {}
        self._evidence: dict[str, IndexEvidence] = {}
        fd, self._evidence_path = tempfile.mkstemp(dir=scratch, suffix=".evidence")
        os.close(fd)
        self._scratch = connect(self._evidence_path, disposable=True)
        self._scratch.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN")
        log = pages.log
        if log.damaged_frames:
            self.notes.append("Its WAL has a damaged frame; the commits behind it were applied.")
        if log.hides_pages or log.torn_commit:
            self.doubts.append(
                "A commit in its WAL is damaged or was never finished. Rows that it wrote may be missing, and rows "
                "that it deleted may be back."
            )
        if pages.journal_has_gaps:
            self.doubts.append("Part of its journal cannot be read, so an unfinished change may be half undone.")
        if misfit == foreign_wal.DOUBTFUL:
            self.doubts.append("The WAL beside it does not fit it, and was not applied; it may hold its last commits.")
        elif misfit or pages.foreign_sidecar:
            self.notes.append("The WAL or journal beside it belongs to another database or state, and was not applied.")

    def close(self) -> None:
        self.earlier.close()
        self._scratch.close()
        os.unlink(self._evidence_path)
        self.pages.close()

    def complete_schema(self, donors: Iterable[Schema]) -> None:
        """Borrow the definitions that are lost. Call this before anything is read."""
        if self.schema_is_whole:
            return
        self.schema, self.guessed, self.schema_doubts = lost_schema.complete(self.database, donors)
        added = self.schema.tables.keys() - self.database.schema.tables.keys()
        lent = sorted(name for name in added if not search.is_search(name, self.schema))
        if lent:
            self.notes.append(f"Definitions were borrowed for: {', '.join(lent)}.")

    def prompt(self, digest: str) -> str | None:
        reader, rowid = self.reader(tables.PROMPTS), self._prompt_rowids.get(digest)
        row = reader.find(rowid) if reader and rowid is not None else None
        text = dict(zip(reader.table.position, row.values)).get("prompt") if reader and row and not row.flaw else None
        return text if isinstance(text, str) else None

    @cached_property
    def _prompt_rowids(self) -> dict[object, int]:
        reader = self.reader(tables.PROMPTS)
        return {row.values[0]: row.rowid for row in reader.rows() if row.values} if reader else {}

    @property
    def borrowed(self) -> bool:
        return self.schema is not self.database.schema

    @cached_property
    def schema_is_whole(self) -> bool:
        database = self.database
        if database.schema.rejected or database.garbled_entries or not database.schema.entries:
            return database.schema_intact
        # If page 1 is gone, the schema is still complete when the entries found account for every page.
        return not database.schema_has_holes or set(database.survey.unclaimed()) <= {1, *database.schema_pages}

    @cached_property
    def survey(self) -> Survey:
        return self.database.survey_with(self.schema, guessed=self.guessed) if self.borrowed else self.database.survey

    @cached_property
    def placement(self) -> DetachedPages:
        return self._place()

    @cached_property
    def lost_writes(self) -> LostWrites | None:
        """Set if the file mixes pages of different ages. Ask only after `consistent` is known."""
        if self.borrowed:
            return None
        unproven = [table for name, table in self.schema.tables.items() if name not in self.consistent]
        listed = {table.name: self.evidence(table).highest for table in unproven if self.counts_up(table.name)}
        counters = {name: self.counter(name) for name in self.schema.tables if self.counts_up(name)}
        known = counters if self.sequences is not None else {}
        return lost_writes.find(self.database, self.placement, self._place, known, listed)

    def _place(self, by_shape: Iterable[int] | None = None) -> DetachedPages:
        return place(self.survey, self.schema, self.database.schema_pages, self.evidence, self.held_before, by_shape)

    @cached_property
    def is_store(self) -> bool:
        return tables.is_store(self.schema)

    @cached_property
    def sequences(self) -> dict[str, int] | None:
        """The AUTOINCREMENT counters; None if they are lost."""
        return self.database.counters(self.schema) if self._is_intact(SEQUENCE) else None

    @cached_property
    def meta(self) -> dict[object, object] | None:
        return self.database.pairs(tables.META, self.schema) if self._is_intact(tables.META) else None

    def evidence(self, table: Table) -> IndexEvidence:
        if table.name not in self._evidence:
            self._evidence[table.name] = IndexEvidence(self.survey, table, self._scratch)
        return self._evidence[table.name]

    def reader(self, name: str) -> TableReader | None:
        table = self.schema.tables.get(name)
        if table and name not in self._readers:
            counts_up = self.counts_up(name) and self.sequences is not None
            sequence = self.counter(name) if counts_up else None
            mixed = self.lost_writes
            if mixed and not table.without_rowid and not is_derived(name, self.schema):
                reader: TableReader = MixedReader(self.survey, table, mixed, self.evidence(table), sequence)
            else:
                placement = mixed.detached if mixed and not table.without_rowid else self.placement
                reader = TableReader(self.survey, table, placement, self.evidence(table), sequence)
            if name not in self.consistent:
                reader.evidence.drop_mismatched(reader.sample() if table.indexes else [], self.guessed)
            self._readers[name] = reader
            # A counter below the highest rowid is stale, so it is no upper bound.
            if sequence is not None and sequence < self.highest_rowid(name):
                reader.sequence = None
        return self._readers.get(name)

    def counts_up(self, name: str) -> bool:
        return counts_up(self.schema, name)

    def counter(self, name: str) -> int:
        """Returns a table's AUTOINCREMENT counter, or 0 if it has none or that is lost."""
        return (self.sequences or {}).get(name, 0)

    def highest_rowid(self, name: str) -> int:
        reader = self.reader(name)
        if not reader:
            return 0
        listed = 0 if name in self.consistent else reader.evidence.highest
        return max([0, listed, *(leaf.last for leaf in reader.leaves if leaf.sound)])

    def quick_reader(self, name: str, *, surveyed: bool = False) -> TableReader:
        """Returns a reader that is good enough to count and date rows. It avoids a full survey if the table is sound,
        unless the source is `surveyed` anyway."""
        table = self.schema.tables[name]
        survey = self.survey if surveyed else self.database.survey_with(self.schema, only={name})
        # A source with a damaged schema must not be surveyed before it has borrowed what it lacks.
        reader = self.reader(name) if survey.trees[name].holes and (self.borrowed or self.schema_is_whole) else None
        if reader:
            return reader
        bare = Table(table.name, table.root, table.columns, table.key, table.rowid_column)
        return TableReader(survey, bare, DetachedPages(), IndexEvidence(survey, bare, self._scratch), None)

    def _is_intact(self, name: str) -> bool:
        return name in self.survey.trees and self.survey.trees[name].intact
