"""Fills every table of the new store, applying the special rules for Hermes' own tables."""

from __future__ import annotations

from contextlib import ExitStack, suppress

from ... import dates
from ...hermes import search, tables
from ...hermes.tables import MESSAGES
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...sqlitefile.record import MalformedRecord, decode_torn
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import SCHEMA_TABLE
from ...text import counted
from ...writer import checks
from ...writer.blueprint import other_search_tables
from ...writer.builder import Builder
from ...writer.verify import Inherited
from ..read.table_reader import TableReader
from ..sources.source_set import SourceSet
from . import altered_rows, known_doubts, loss_span, upgrades, wal_carving
from .branch import SourceBranch
from .references import References
from .sound_tables import SoundTables
from .stale_pages import StalePages, list_as_uncertain
from .table import TableMerge
from .table_output import PLACEHOLDER, Quarantine, TableAccount, TableOutput
from .unite import Branch, Union
from .unite_rows import RowUnion, line_of

LEASES_DROPPED = "leases of processes that have stopped"
LEDGER_DROPPED = "the work ledger is kept whole or not at all, and part of it is lost"
TWO_GENERATIONS = (
    "Processes wrote to the store without seeing each other. Their new rows were united; "
    "where both changed one row, or one page, only one change is left."
)
HISTORY_LOST = "No copy that can be read has the history from before the wipe."
MIXED_PAGES = "A deleted WAL and the file do not fit together, so a process may have written over another's pages."
UNPLACED = "on a page that could not be tied to a table"


class StoreMerge:
    def __init__(self, builder: Builder, sources: SourceSet, quarantine: Quarantine) -> None:
        self._builder, self._sources, self._quarantine = builder, sources, quarantine
        self.outputs = {name: TableOutput(writer, quarantine) for name, writer in builder.writers.items()}
        self.sequences = dict(sources.base.sequences or {})
        self.history_lost = False
        self.in_doubt: list[str] = []  # what the backups know to be in doubt
        self.has_taken_ids = False  # the source would give the id of a saved message to its next one
        self.inherited = Inherited(layouts=set(sources.base.database.schema.tables))
        self.loss_span = loss_span.TimeSpan()
        self.loss_sessions: list[str] = []
        self.doubts = [*sources.base.doubts, *sources.base.schema_doubts]  # possible loss not tied to one table

    @property
    def accounts(self) -> dict[str, TableAccount]:
        return {name: output.account for name, output in self.outputs.items()}

    def run(self, sound: SoundTables) -> None:
        in_store = self._sources.base.is_store
        if in_store:
            self._drop_what_cannot_be_kept()
        references = References(self.outputs, self._sources)
        copied = sound.copy_into(self.outputs, self._builder.connection)
        for name, output in self.outputs.items():
            if not output.account.dropped and name in self._sources.base.schema.tables:
                TableMerge(output, self._sources, references, self._builder.blueprint).run(copied.get(name))
        self._renew_search_settings()
        self._builder.index_rows()
        self._raise_sequences()
        if self._sources.base.lost_writes:
            stale = StalePages(self.outputs, self._sources, references, self.sequences)
            self.doubts += stale.settle()
            self.has_taken_ids = stale.has_taken_ids
        if in_store:
            self._unite_branches()
            references.settle_uncertain_sessions()
        references.mend()
        list_as_uncertain(self.outputs, self._sources.base)
        self.inherited.dangling = references.inherited
        if not in_store:
            self._unite_lines()
        if in_store:
            upgrades.apply(self.outputs, self._sources)
        for output in self.outputs.values():
            output.drop_own_indexes()
        self.in_doubt = known_doubts.settle(
            self.outputs, self._sources, is_searched=altered_rows.is_searched(self._sources.base)
        )
        self.doubts += self.in_doubt
        if in_store:
            altered_rows.against_older_copies(self.outputs[MESSAGES], self._sources)
            if not sound.search_agrees or self.outputs[MESSAGES].account.from_older:
                altered_rows.against_search(self.outputs[MESSAGES], self._sources, self._builder)
            self.loss_span = loss_span.span(self.outputs[MESSAGES], self._sources)
            self.loss_sessions = loss_span.conversations(self.outputs[MESSAGES], self._sources)
        self._keep_unplaced_rows()
        if self._sources.base.doubts:
            for account in self.accounts.values():
                account.unnamed = None  # a lost commit may have touched any table

    def _renew_search_settings(self) -> None:
        """Another program's search index is built again, so the loss of its settings costs no row."""
        for name in other_search_tables(self._builder.blueprint.schema):
            output = self.outputs.get(f"{name}_config")
            if output and not output.writer.get(("version",)):
                output.add(PLACEHOLDER, Row(0, ["version", 4], b""))
                output.account.unnamed = 0
                self._builder.blueprint.notes.append(f"The search index {name!r} has its default settings again.")

    def _unite_branches(self) -> None:
        sources, messages = self._sources, self.outputs[MESSAGES]
        if sources.options.mixed:
            self._carve()
        for source, fork in sources.branches():
            self._unite(SourceBranch(source, fork, messages, sources), is_past=sources.is_past(source))
            if source.pages.path in sources.options.generations:
                self._doubt(TWO_GENERATIONS)
        if self._doubt_the_wipe():
            messages.account.unnamed = None
        # Raise the counter so that no id is reused and the store can be accepted as it is.
        if sources.options.reached > self.sequences.get(MESSAGES, 0):
            self.sequences[MESSAGES] = sources.options.reached

    def _unite_lines(self) -> None:
        """For a database without messages. The rows are whole by now, so a missing parent was missing in its source."""
        sources, base = self._sources, self._sources.base
        branches = [(source, fork) for source, fork in sources.branches() if not sources.is_past(source)]
        pasts = [each.source for each in reversed(sources.pasts) if each.source]
        if pasts or branches:
            union = RowUnion(self.outputs, self._builder.blueprint.schema, self.sequences)
            if pasts:
                present = union.take_out(base.label)
                for line in (*(line_of(each, sources, is_later=True) for each in pasts), present):
                    union.add(line)
            for source, fork in branches:
                union.add(line_of(source, sources, shares_past=bool(fork), is_ancestor=sources.is_ancestor(source)))
                if source.pages.path in sources.options.generations:
                    self._doubt(TWO_GENERATIONS)
            self.has_taken_ids = True
            self.inherited.dangling = checks.dangling(
                self._builder.connection, [each.table for each in self.outputs.values()]
            )
        if sources.options.mixed:
            self._doubt(MIXED_PAGES)
        self._doubt_the_wipe()

    def _doubt_the_wipe(self) -> bool:
        """Returns True if a wipe has left a time of which nothing is known."""
        sources = self._sources
        pasts = [each for each in sources.pasts if each.name not in sources.options.generations]
        for past in pasts:
            last = dates.text_of(past.certain_until) if past.certain_until else past.label
            self._doubt(f"What was written between {last} and the wipe is in no copy.")
        is_named = not sources.base.is_store and any(sources.branches())
        has_past = sources.pasts or sources.authority_lost or sources.options.holds_the_past or is_named
        if sources.options.after_wipe and not has_past:
            self.history_lost = True
            self._doubt(HISTORY_LOST)
        return bool(pasts or self.history_lost)

    def _carve(self) -> None:
        sources, messages = self._sources, self.outputs[MESSAGES]
        with ExitStack() as stack:
            views = {
                path: wal_carving.View(sources.labels.get(path, path), Database(stack.enter_context(PageFile(path))))
                for path in sources.options.mixed
            }
            base = views.get(sources.options.mixed_base or "")
            carved = wal_carving.WalCarving(list(views.values()), base, messages)
            known = [key[0] for key in (*messages.account.partial, *messages.account.lost)]
            if base and (carved or known):
                wal_carving.doubt_long_rows(messages, base, min([carved.first_conflict, *known]) - 1, carved.confirmed)
            self._unite(carved)
        self._doubt(TWO_GENERATIONS if carved else MIXED_PAGES)

    def _unite(self, branch: Branch, *, is_past: bool = False) -> None:
        union = Union(self.outputs, branch, self.sequences.get(MESSAGES, 0))
        union.run(is_past=is_past)
        self.sequences[MESSAGES] = union.highest_id

    def _doubt(self, doubt: str) -> None:
        if doubt not in self.doubts:
            self.doubts.append(doubt)

    def _drop_what_cannot_be_kept(self) -> None:
        base = self._sources.base
        for name in tables.LEASES & self.outputs.keys():
            self.outputs[name].account.dropped = LEASES_DROPPED
        ledger = {name: reader for name in tables.LEDGER if (reader := base.reader(name))}
        if self._sources.authority_lost or not all(map(_is_whole, ledger.values())):
            for name, reader in ledger.items():
                output = self.outputs[name]
                output.account.dropped, output.account.unnamed = LEDGER_DROPPED, None
                for row in reader.rows():
                    output.set_aside(base.label, row, LEDGER_DROPPED)

    def _raise_sequences(self) -> None:
        """Raise each AUTOINCREMENT counter to the highest id known to have been used, even by a lost row."""
        base = self._sources.base
        for name, output in self.outputs.items():
            if name in base.schema.tables and base.counts_up(name):
                older = [source.counter(name) for source in self._sources.opened_ancestors()]
                last_rowid = max(base.highest_rowid(name), output.writer.next_rowid() - 1)
                highest = max(self.sequences.get(name, 0), last_rowid, *older)
                if highest:
                    self.sequences[name] = highest

    def _keep_unplaced_rows(self) -> None:
        """Quarantine the rows on pages that fit no table. If no table lacks rows, such pages are just leftovers."""
        base = self._sources.base
        # A table whose definition is lost would show in pages that nothing accounts for.
        strays = {*base.placement.unplaced, *base.placement.unexplained} - base.database.schema_pages
        strays |= {fault.page for fault in base.survey.faults if fault.owner == SCHEMA_TABLE.name} - {1}
        undefined = not base.schema_is_whole and bool(strays or base.schema.rejected or base.pages.truncated)
        if not undefined and all(account.unnamed == 0 and not account.lost for account in self.accounts.values()):
            return
        before = self._quarantine.count
        for node in base.pages.nodes(base.placement.unplaced):
            for cell in node.cells:
                payload = base.survey.payload(node, cell)
                with suppress(MalformedRecord):
                    values = decode_torn(payload, cell.size, base.pages.header.encoding)
                    self._quarantine.keep(base.label, None, cell.rowid, UNPLACED, values, payload)
        if self._quarantine.count > before:
            rows = counted(self._quarantine.count - before, "rows")
            self.doubts.append(f"{rows} could not be tied to a table, and went to quarantine.")
        schema, own = base.schema, base.database.schema
        garbled = (entry.name for entry in own.rejected if entry.name not in schema.entries)
        lost = [name for name in garbled if not schema.trigger(name) and not search.is_search(name, schema)]
        if lost:
            self.doubts.append(f"These definitions are garbled, and no copy has them: {', '.join(map(repr, lost))}.")
        elif undefined and base.database.schema_has_holes and schema.entries.keys() == own.entries.keys():
            families = self._builder.blueprint.families
            if all(family == search.intact_family(family.table.name, schema) for family in families):
                self.doubts.append("Part of the schema is lost, and no copy could show what it held.")


def _is_whole(reader: TableReader) -> bool:
    return not any(row.flaw or row.uncertain for row in reader.rows()) and not reader.has_holes
