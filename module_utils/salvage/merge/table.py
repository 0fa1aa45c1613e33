"""Fills one table from the newest source. Older sources only supply the rows that it lost or has damaged."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from ...catalog.sources import Origin
from ...hermes import marks, other_tables, search, tables
from ...hermes.tables import LAYOUT_KEY, MESSAGES, META, PROMPTS, SESSIONS, VISIBILITY_COLUMN
from ...sqlitefile.record import Named, byte_length, is_lost
from ...sqlitefile.rows import INVALID_TEXT, TORN, ZEROS, Row
from ...sqlitefile.survey import HIGHEST, LOWEST
from ...writer.blueprint import Blueprint
from ...writer.table_writer import Key
from ..read import rowids
from ..read.search_evidence import SEARCH, SearchEvidence
from ..read.source import Source
from ..read.table_reader import DENIED, DISPUTED, TableReader
from ..sources.lineage import ANCESTOR, Lineage
from ..sources.source_set import SourceSet
from .references import References
from .table_output import PLACEHOLDER, TableOutput

ODD_TIME = "has an implausible time"
WRONG_HASH = "does not match its hash"
TWO_VERSIONS = "another version of this row was found too"


class Doubtful(NamedTuple):
    """A flawed row, held back in case an older source has it whole."""

    source: str
    row: Row
    text_source: str  # the source whose search tables may hold the row's text


class TableMerge:
    def __init__(self, output: TableOutput, sources: SourceSet, references: References, blueprint: Blueprint) -> None:
        self._keeps_layout = blueprint.has_external_search
        self._output, self._sources, self._references = output, sources, references
        self._table, self._account = output.table, output.account
        self._in_store = sources.base.is_store
        column = tables.TIME_COLUMNS.get(self._table.name) if self._in_store else None
        self._time_column = column if column in self._table.position else None
        self._doubtful: dict[Key, Doubtful] = {}
        self._readers: list[TableReader] = []  # for the newest source and its ancestors so far, newest first
        self._copies: dict[str, SearchEvidence] = {}
        self._gaps: list[rowids.Span] = []
        self._filled: list[rowids.Span] = []  # the part of the gaps that older rows have filled
        self._matched: set[int] = set()  # rowids that the newest source lost and an older copy supplied
        self._whole: Source | None = None  # the newest ancestor that has lost nothing of this table
        self._edited: set[Key] = set()  # doubtful rows that were edited since an older copy was made
        self._lacking: set[str] = set()  # columns that the older source being read does not have yet

    def run(self, only: Collection[int] | None = None) -> None:
        """`only` lists the suspect rowids of a sound table, whose other rows were already copied."""
        base = self._sources.base
        for row in self._rows(base, only):
            row.uncertain |= self._sources.authority_lost
            self._take_newest(base.label, row)
        reader = base.reader(self._table.name)
        assert reader
        self._readers, self._gaps = [reader], reader.gaps
        if self._needs_more():
            for source, lineage in self._sources.older(self._may_help):
                self._fill_from(source, lineage)
                if not self._needs_more():
                    break
        self._settle_doubtful()
        self._settle_missing()

    def _rows(self, source: Source, only: Collection[int] | None = None) -> Iterator[Row]:
        """Yields a source's rows in the new store's layout, except those that must not go into the store."""
        reader = source.reader(self._table.name)
        if not reader:
            return
        copies = None
        if self._in_store and self._table.name == MESSAGES:
            copies = self._copies[source.label] = SearchEvidence(source, reader)
        newest = not self._readers
        hashed = self._in_store and self._table.name == PROMPTS and _keyed_by_hash(reader)
        for row in reader.rows() if only is None else reader.some(only):
            if copies and row.values:
                copies.examine(row)
            self._output.adapt(row, reader.table)
            key = self._table.key_of(row.rowid, row.values) if row.values else None
            if key is None or row.flaw == DENIED:
                if newest:
                    self._output.set_aside(source.label, row, row.flaw or TORN)
                    self._account.withheld.update([key] if key else [])
            elif not (
                self._is_left_out(key, source)
                or (marks.is_mark(self._table.name, key) and self._sources.is_newer(source))
            ):
                self._check_time(row)
                if hashed and not row.flaw and not tables.matches_its_hash(self._output.named(row.values)):
                    row.flaw = WRONG_HASH
                yield row

    def _check_time(self, row: Row) -> None:
        """A 1970 date is damage, unless an index shows that Hermes stored it."""
        column = self._time_column
        if column and column not in row.vouched and not row.flaw:
            row.flaw = None if tables.is_plausible_time(row.values[self._table.position[column]]) else ODD_TIME

    def _is_left_out(self, key: Key, source: Source | None) -> bool:
        if not self._in_store or self._table.name != META:
            return False
        if key == (LAYOUT_KEY,):
            return not (self._keeps_layout and source and search.same_layout(source.schema, self._sources.base.schema))
        return tables.is_search_bookkeeping(META, key)

    def _take_newest(self, source: str, row: Row) -> None:
        key = self._table.key_of(row.rowid, row.values)
        base, name = self._sources.base, self._table.name
        # An intact tree holds each key once, so only a damaged one needs the lookup.
        may_repeat = not base.survey.trees[name].intact or name in base.placement.leaves or base.lost_writes
        twin = self._output.writer.get(key) if may_repeat and None not in key else None
        if twin is not None:
            if twin != row.values and not row.flaw:
                self._output.set_aside(source, row, TWO_VERSIONS)
                self._account.partial.add(key)
        elif row.flaw:
            self._doubtful.setdefault(key, Doubtful(source, row, source))
        else:
            self._doubtful.pop(key, None)
            self._output.add(source, row)

    def _needs_more(self) -> bool:
        if not self._whole:
            return bool(self._doubtful or self._gaps or any(self._unanswered()))
        # A row that an intact copy lacks is in no older copy either, unless it was deleted and has come back.
        reader = self._whole.reader(self._table.name)
        if reader and reader.sequence is not None and self._in_store:
            return any(rowid <= reader.sequence for rowid in self._wanted())
        # Of other databases, nothing is sure to say which copy is the later.
        return bool(self._wanted()) and (self._has_regained_messages or not self._in_store)

    @cached_property
    def _has_regained_messages(self) -> bool:
        return bool(self._whole and self._sources.has_regained_messages(self._whole))

    def _wanted(self) -> list[int]:
        held = [each.row.rowid for key, each in self._doubtful.items() if key not in self._edited]
        return held + [rowid for rowid, _ in self._unanswered()]

    def _may_help(self, snapshot: Origin) -> bool:
        """Whether to open a spare snapshot. Its only extra rows are those deleted before the next snapshot."""
        if self._in_store and self._table.name == MESSAGES:
            return any(rowid <= snapshot["highest_id"] for rowid in self._wanted())
        return self._whole is not None and self._has_regained_messages

    def _unanswered(self) -> Iterator[tuple[int, Key | None]]:
        """Yields the rows that the newest source is known to have lost and that no source has supplied yet."""
        reader = self._readers[0]
        for rowid in reader.missing:
            key = reader.key_of_missing(rowid)
            if rowid not in self._matched and not (key and self._is_settled(key)):
                yield rowid, key

    def _is_settled(self, key: Key) -> bool:
        held = key in self._doubtful or key in self._account.withheld or self._is_left_out(key, None)
        return held or self._output.writer.get(key) is not None

    def _fill_from(self, source: Source, lineage: Lineage) -> None:
        reader = source.reader(self._table.name)
        if not reader:
            return
        self._lacking = self._table.position.keys() - reader.table.position.keys()
        is_forked = self._in_store and lineage.relation != ANCESTOR and self._table.name == MESSAGES
        last_id = lineage.fork if is_forked else HIGHEST
        for row in self._rows(source):
            if row.rowid > last_id:
                continue
            key = self._table.key_of(row.rowid, row.values)
            if key in self._doubtful:
                self._arbitrate(key, source, row)
            elif self._output.writer.get(key) is None and key not in self._account.withheld:
                self._offer(key, source.label, row, self._readers)
        for row in self._versions(source, reader) if lineage.relation == ANCESTOR else ():
            key = self._table.key_of(row.rowid, row.values)
            if held := self._doubtful.get(key):
                # One index against one row: either may be the stale one.
                is_unsure = held.row.flaw == DISPUTED and SEARCH not in held.row.disputed
                if row.values != held.row.values:
                    self._arbitrate(key, source, row)
                self._account.outdated.update([key] if is_unsure and key not in self._doubtful else [])
            elif not self._is_settled(key) and self._readers[0].had(key, row.rowid, self._output.named(row.values)):
                self._offer(key, source.label, row, self._readers[:1])
        # Only an ancestor can show that a row was deleted.
        if lineage.relation == ANCESTOR:
            self._readers.append(reader)
            if not reader.has_holes:
                self._whole = self._whole or source
                if reader.sequence is not None:
                    # Up to its counter, an intact copy holds every id that was still in use.
                    self._gaps = rowids.subtract(self._gaps, [(LOWEST, reader.sequence)])
        is_held = any(each.source == source.label for each in self._doubtful.values())
        has_lent = self._account.rows_by_source[source.label] != 0
        self._sources.put_back(source, was_used=is_held or has_lent or source is self._whole)

    def _versions(self, source: Source, reader: TableReader) -> Iterator[Row]:
        """Yields what the wanted rows were before each change that no check has confirmed, the newest first. An
        increment may have saved the damage."""
        for rowid in [
            *(each.row.rowid for each in self._doubtful.values()),
            *(rowid for rowid, _ in self._unanswered()),
        ]:
            for version in source.earlier.of(source.schema, self._table.name, (rowid,)):
                row = Row(rowid, list(version.values()), b"")
                self._output.adapt(row, reader.table)
                yield row

    def _offer(self, key: Key, source: str, row: Row, newer: list[TableReader]) -> None:
        """Consider an older row that the new store lacks. Add it if it may be lost, but not if it was deleted."""
        values = self._output.named(row.values)
        answers = (reader.had(key, row.rowid, values) for reader in newer)
        answer = next((answer for answer in answers if answer is not None), None)
        newest = newer[0]
        rowid = newest.missing_keys.get(key, row.rowid)
        proven = newest.had(key, row.rowid, values) is True
        row.uncertain = not proven or rowid in newest.contested or self._sources.authority_lost
        if answer is False or (row.uncertain and self._references.parent_is_gone(self._output, values)):
            return
        if not (self._in_store or proven):
            definition = self._sources.base.schema.entries[self._table.name].sql or ""
            if newest.has_no_room_for(key, row.rowid, definition):
                return
        if proven:
            self._matched.add(rowid)
            row.rowid = rowid
        elif self._table.keyed_by_rowid:
            self._filled.append((rowid, rowid))
        text_source = self._sources.base.label if proven and self._is_contradicted(row) else source
        if row.flaw:
            self._doubtful[key] = Doubtful(source, row, text_source)
        else:
            self._add_older(key, source, row, newest.missing[rowid] if proven else {})

    def _is_contradicted(self, row: Row) -> bool:
        """Whether the newest source's search tables hold different text for this lost message. They outrank a copy."""
        copies = self._copies.get(self._sources.base.label)
        if not copies:
            return False
        tried = Row(row.rowid, row.values, b"")
        copies.examine(tried)
        if tried.disputed:
            row.flaw, row.disputed = row.flaw or tried.flaw, {**row.disputed, **tried.disputed}
        return bool(tried.disputed)

    def _arbitrate(self, key: Key, source: Source, older: Row) -> None:
        """Replace a flawed row with an intact older one. An identical older row can prove that it was not damaged."""
        held = self._doubtful[key]
        if older.values == held.row.values:
            is_unchecked = source.earlier.of(source.schema, self._table.name, (older.rowid,))
            if _confirms(older, source, held.row) and not is_unchecked:
                del self._doubtful[key]
                self._add_older(key, held.source, held.row, self._readers[0].evidence.known(held.row.rowid))
        elif not older.flaw and self._gives_way(held.row, self._output.named(older.values)):
            del self._doubtful[key]
            self._output.set_aside(held.source, held.row, held.row.flaw or "")
            older.rowid, older.uncertain = held.row.rowid, held.row.uncertain
            self._add_older(key, source.label, older, self._readers[0].evidence.known(older.rowid))
        elif not older.flaw:
            self._edited.add(key)  # it was edited since, so a still older copy is of no use

    def _gives_way(self, row: Row, older: Named) -> bool:
        values = self._output.named(row.values)
        if row.flaw == DISPUTED:
            # Only one index disagrees with the row, and the index may be the stale one.
            suspect = [name for name in row.disputed if name != SEARCH]
        else:
            suspect = ["content"] if row.flaw in (ZEROS, INVALID_TEXT) and self._copies and values["content"] else []
        sizes = ((byte_length(values.get(name)), byte_length(older.get(name))) for name in suspect)
        if any(not ours or ours != theirs for ours, theirs in sizes):
            return False  # damage keeps a value's size, so this is an edit
        # A disputed row is replaced only by a row that the indexes and search tables confirm.
        return all(
            any(text in search.inline_texts(older) for text in said) if name == SEARCH else older.get(name) == said
            for name, said in row.disputed.items()
        )

    def _add_older(self, key: Key, source: str, row: Row, indexed: Named) -> None:
        """`indexed` holds the row's values according to the newest source's indexes."""
        for name in self._lacking & indexed.keys():
            row.values[self._table.position[name]] = indexed[name]
        values = self._output.named(row.values)
        changed = {name for name, value in indexed.items() if values[name] != value}
        hidden = self._in_store and self._table.name == MESSAGES and VISIBILITY_COLUMN in changed
        if hidden:
            # Otherwise messages that were rewound or compacted since the copy would reappear.
            row.values[self._table.position[VISIBILITY_COLUMN]] = indexed[VISIBILITY_COLUMN]
        if "status" in changed and other_tables.has_ended(self._sources.base.schema, self._table.name, indexed):
            row.values[self._table.position["status"]] = indexed["status"]  # or Hermes would run the task again
        if self._output.add(source, row, older=source != self._sources.base.label) and changed:
            (self._account.partial if hidden else self._account.outdated).add(key)

    def _settle_doubtful(self) -> None:
        for key, (source, row, text_source) in self._doubtful.items():
            known = self._output.named(row.values)
            copies = self._copies.get(text_source)
            if copies and not copies.restore_text(row.rowid, known, altered=SEARCH in row.disputed):
                self._output.set_aside(source, row, row.flaw or "")
                self._account.lost.add(key)
                continue
            if known != self._output.named(row.values):
                self._output.set_aside(source, row, row.flaw or "")
            self._output.add_rebuilt(source, row.rowid, known, self._time_near(row.rowid), uncertain=row.uncertain)

    def _settle_missing(self) -> None:
        base, unnamed = self._sources.base.label, 0
        copies = self._copies.get(base)
        for rowid, key in list(self._unanswered()):
            known: Named = dict(self._readers[0].missing[rowid])
            if self._table.rowid_column:
                known[self._table.rowid_column] = rowid
            contested = rowid in self._readers[0].contested
            if contested and self._references.parent_is_gone(self._output, known):
                continue
            if key is None:
                unnamed += 1
            elif copies and copies.restore_text(rowid, known, altered=False):
                self._output.add_rebuilt(base, rowid, known, self._time_near(rowid), uncertain=contested)
            elif self._in_store and self._table.name == SESSIONS:
                self._output.add_placeholder(rowid, known, time.time())
                if contested and self._sources.base.lost_writes:
                    self._account.uncertain[key] = PLACEHOLDER
            elif self._in_store or not self._add_from_indexes(rowid, known, contested):
                self._account.lost.add(key)
        gaps = rowids.subtract(self._gaps, self._filled)
        unbounded = self._sources.authority_lost or any(low == LOWEST or high == HIGHEST for low, high in gaps)
        # Where writes were lost, a row that is absent is not thereby deleted. stale_pages.py sets the bound later.
        unbounded |= bool(self._sources.base.lost_writes) and self._in_store and self._table.name == SESSIONS
        self._account.unnamed = None if unbounded else unnamed + sum(high - low + 1 for low, high in gaps)

    def _add_from_indexes(self, rowid: int, known: Named, uncertain: bool) -> bool:
        """Indexes can hold all of a row, such as a link between tasks, or all that it needs, such as a fact's text."""
        label, columns = self._sources.base.label, self._table.columns
        required = {each.name for each in columns if each.not_null and each.default is None} - {
            self._table.rowid_column
        }
        if known.keys() >= self._table.position.keys():
            self._output.add(label, Row(rowid, [known[each.name] for each in columns], b"", uncertain=uncertain))
        elif required and known.keys() >= required:
            self._output.add_rebuilt(label, rowid, known, time.time(), uncertain=uncertain)
        else:
            return False
        return True

    def _time_near(self, rowid: int) -> float:
        """Returns a timestamp for a row that lost its own: that of the row before it."""
        if column := self._time_column:
            query = (
                f"SELECT ifnull((SELECT {column} FROM {self._table.name} WHERE rowid < ?1 ORDER BY rowid DESC), "
                f"(SELECT {column} FROM {self._table.name}))"
            )
            when = self._output.writer.connection.execute(query, (rowid,)).fetchone()[0]
            if isinstance(when, float):
                return when
        return time.time()


def _confirms(twin: Row, source: Source, row: Row) -> bool:
    """Whether an identical older row clears `row`. It must be beyond doubt: the copy may postdate the damage."""
    if twin.disputed or any(map(is_lost, twin.values)) or (twin.flaw and source.survey.faults):
        return False
    return SEARCH not in row.disputed or twin.vouched >= set(search.TEXT_COLUMNS)


def _keyed_by_hash(prompts: TableReader) -> bool:
    """Whether this version of Hermes hashes prompts the way we expect."""
    return any(tables.matches_its_hash(dict(zip(prompts.table.position, row.values))) for row in prompts.sample())
