"""Settles the accounts of a new store whose source has lost writes or commits: what may be missing or deleted, and
which ids are taken."""

from __future__ import annotations

from collections.abc import Iterator

from ...hermes import search
from ...hermes.tables import COUNT_COLUMN, DERIVED_ID_COLUMN, MESSAGES, SESSIONS
from ...sqlitefile.rows import Row
from ..read.mixed_reader import MixedReader
from ..read.rowids import RowidSet
from ..read.source import Source
from ..read.table_reader import TableReader
from ..sources.source_set import SourceSet
from .doubtful_messages import DoubtfulMessages, confirm
from .references import References
from .table_output import TableOutput

LOST_WRITES = "Some writes to the file were lost, so a row of any table may be missing or out of date."
UNCONFIRMED = "Writes to the file may have been lost, and nothing confirms that every message was found."

_MOST_MESSAGES = 2**32  # a higher count is garbage


class StalePages:
    def __init__(
        self, outputs: dict[str, TableOutput], sources: SourceSet, references: References, sequences: dict[str, int]
    ) -> None:
        assert sources.base.lost_writes
        self._outputs, self._sources, self._references, self._sequences = outputs, sources, references, sequences
        self._base, self._lost = sources.base, sources.base.lost_writes
        readers = {name: self._base.reader(name) for name in outputs}
        self._readers = {name: reader for name, reader in readers.items() if isinstance(reader, MixedReader)}
        self.has_taken_ids = False

    def settle(self) -> list[str]:
        """Returns the doubts that remain."""
        in_store = self._base.is_store
        is_confirmed = not in_store or self._settle_messages()
        if is_confirmed and not self._lost.is_certain:
            self._trust_the_file()
            return []
        for name, output in self._outputs.items():
            if not output.account.dropped and not (in_store and name == MESSAGES):
                output.account.unnamed = None
        return [LOST_WRITES if is_confirmed else UNCONFIRMED]

    def _trust_the_file(self) -> None:
        """Other damage explains the contradictions, so the freelist and the list of sessions are taken as current."""
        for name, reader in self._readers.items():
            output = self._outputs[name]
            for key in reader.only_on_free_pages & output.account.uncertain.keys():
                output.remove_uncertain(key)
        if self._base.is_store and not self._readers[SESSIONS].gaps and not self._sources.authority_lost:
            self._outputs[SESSIONS].account.unnamed = 0

    def _settle_messages(self) -> bool:
        """Returns whether every message is known, as saved or as lost."""
        messages, sessions, is_confirmed = self._outputs[MESSAGES], self._readers.get(SESSIONS), False
        highest = max(self._sequences.get(MESSAGES, 0), self._lost.highest_message)
        if sessions and sessions.table.key == ("id",) and COUNT_COLUMN in sessions.table.position:
            doubtful = DoubtfulMessages(self._outputs, self._readers, self._base, self._references)
            doubtful.drop_the_deleted()
            is_confirmed = not self._readers[MESSAGES].displaced and confirm(doubtful)
            doubtful.drop_emptied_sessions(none_is_missing=is_confirmed)
            # No id may be given out again, not even that of a message which only a count shows.
            highest = max(highest, sum(count for count in doubtful.counts().values() if count < _MOST_MESSAGES))
        self._sequences[MESSAGES] = highest
        self._doubt_long_messages()
        self._add_displaced()
        messages.account.unnamed = 0 if is_confirmed and not self._sources.authority_lost else None
        self.has_taken_ids = messages.writer.next_rowid() - 1 > self._lost.counters.get(MESSAGES, highest)
        return is_confirmed

    def _doubt_long_messages(self) -> None:
        """A stale page in the middle of a long text fits as well as the right one. Only search could tell."""
        survey, messages = self._base.survey, self._outputs[MESSAGES]
        words = survey.trees.get(f"{search.BASE}_data")
        if (words and words.intact) or any(name in survey.trees for name in search.INLINE_COPIES):
            return
        if self._lost.counter_is_stale and MESSAGES in map(survey.owner, survey.with_bad_chains):
            query = f"SELECT id FROM {MESSAGES} WHERE id > ? AND length(CAST(content AS BLOB)) > ?"
            limits = self._lost.counters[MESSAGES], survey.pages.usable
            messages.account.partial.update(messages.writer.connection.execute(query, limits))

    def _add_displaced(self) -> None:
        messages, reader, label = self._outputs[MESSAGES], self._readers[MESSAGES], self._base.label
        cleared = {DERIVED_ID_COLUMN: None} if DERIVED_ID_COLUMN in messages.table.position else {}
        for row in reader.displaced:
            messages.adapt(row, reader.table)
            self._sequences[MESSAGES] += 1
            old, row.rowid = row.rowid, self._sequences[MESSAGES]
            row.values = list({**messages.named(row.values), "id": row.rowid, **cleared}.values())
            if messages.add(label, row):
                messages.account.renumbered.append({"source": label, "from": old, "to": row.rowid})


def list_as_uncertain(outputs: dict[str, TableOutput], source: Source) -> None:
    """Marks the rows that a commit whose WAL frames are destroyed may have deleted. Their pages still show the state
    before that commit. Only a page written by a later commit can reveal the deletion."""
    if not source.pages.log.damaged_frames:
        return
    for name, output in outputs.items():
        reader = source.reader(name)
        if not reader or not reader.evidence.complete:
            continue
        for row in _from_before(source, reader, output):
            if reader.evidence.compare(row).denying:
                output.account.uncertain.setdefault(reader.table.key_of(row.rowid, row.values), source.label)
    if source.is_store and SESSIONS in outputs:
        _list_conversations(outputs[SESSIONS], outputs[MESSAGES], source)


def _list_conversations(sessions: TableOutput, messages: TableOutput, source: Source) -> None:
    """Hermes deletes a conversation as a whole, so doubt about one of its rows applies to all its messages."""
    reader, searchable = source.reader(MESSAGES), _searchable(source)
    assert reader
    at = reader.table.position["session_id"]
    doubted = {key[0] for key in (*sessions.account.uncertain, *sessions.account.partial)}
    for row in _from_before(source, reader, messages):
        if (row.rowid,) in messages.account.uncertain or (searchable and row.rowid not in searchable):
            doubted.add(row.values[at])
    for row in _from_before(source, reader, messages):
        if row.values[at] in doubted:
            messages.account.uncertain.setdefault((row.rowid,), source.label)


def _from_before(source: Source, reader: TableReader, output: TableOutput) -> Iterator[Row]:
    """Yields the new store's rows whose pages have not been written since the destroyed frames."""
    log = source.pages.log
    for leaf in reader.leaves:
        if (log.committed.offsets.get(leaf.page) or 0) < log.last_gap:
            for row in reader.on_page(leaf.page):
                if row.values and not row.flaw and output.writer.get(reader.table.key_of(row.rowid, row.values)):
                    yield row


def _searchable(source: Source) -> RowidSet:
    """Returns the message ids in the search index, or an empty set if the index is unusable."""
    sizes = source.reader(f"{search.BASE}_docsize")
    if sizes and sizes.tree.intact and search.is_current(source.schema, source.meta):
        return RowidSet(sizes.rowids())
    return RowidSet()
