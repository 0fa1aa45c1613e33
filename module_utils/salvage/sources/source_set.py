"""The sources of one recovery: the newest, and the older ones, opened as far as they are needed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain

from ...catalog import archives
from ...catalog.archived import absence
from ...catalog.past import landmarks
from ...catalog.past.lineage import SAME_LINE
from ...catalog.sources import Origin
from ...catalog.unpack import unpack
from ...errors import NoSpace, StatedbError, Unreadable, explain
from ...hermes import marks, other_tables, runtime, search, selftest
from ...hermes.tables import MESSAGES, TIME_COLUMNS, is_plausible_time, lacks_messages
from ...host import capture, disk
from ...sqlitefile.database import schema_of
from ...sqlitefile.rows import Row
from ...sqlitefile.schema import Schema
from ..options import Options
from ..read.rowids import RowidSet
from ..read.source import Source
from . import kinship
from .lineage import ANCESTOR, DIVERGED, FOREIGN, Candidate, Lineage, ranked, recency, relate

_NO_SCHEMA = "has lost its schema, and neither an older copy nor Hermes can lend one"
_OTHER_ROWS = "It holds rows that this database never had; merge it to add them."
_NOT_UNITED = "It holds messages that this store never had; name it as a source to add them."


class SourceSet:
    def __init__(
        self, named: Sequence[str], found: Sequence[str], scratch: str, labels: dict[str, str], options: Options
    ) -> None:
        self.scratch, self.labels, self.options = scratch, labels, options
        names = {os.path.realpath(name): name for name in reversed((*named, *found))}
        self.candidates = [
            Candidate(name, name in named, labels.get(name, name), options.origins.get(name))
            for name in dict.fromkeys((*named, *found))
            if names[os.path.realpath(name)] == name
        ]
        self._first = self.candidates[0]
        self._spares = [each for each in self.candidates[1:] if each.is_spare and each.name != options.last_good]
        self._lenders: list[Candidate] = []
        self._later: list[Candidate] = []  # copies that others made between the last backup and a wipe
        self._base: Candidate | None = None
        self._is_newer: dict[str, bool] = {}

    def close(self) -> None:
        for candidate in self.candidates:
            self._close(candidate)

    @property
    def authority_lost(self) -> bool:
        """Whether the first source is unusable, so that nothing is known about changes after the older copies."""
        return self._base is not self._first

    @cached_property
    def base(self) -> Source:
        """The newest source that can be read. Its schema is the new store's."""
        for candidate in self._each_to_try():
            source = self._open(candidate)
            if source:
                self._base = candidate
                source.complete_schema(self.schemas())
                source.held_before = self._held_before
                is_misplaced = source.schema.tables and self._is_another_database(candidate, source)
                may_be_blank = self.options.is_sound and candidate is self._first and source.schema_is_whole
                if (source.schema.tables or may_be_blank) and not (is_misplaced or lacks_messages(source.schema)):
                    candidate.lineage = Lineage("newest")
                    return source
                lost = "has no table of messages" if source.schema_is_whole else _NO_SCHEMA
                if is_misplaced:
                    lost = f"is another kind of database than {self.options.database}"
                elif source.schema_is_whole and (self.options.database or not source.schema.tables):
                    lost = "has no tables"
                candidate.problem = f"{candidate.label} {lost}."
                self._close(candidate)
        problems = " ".join(each.problem for each in self.candidates[:4] if each.problem)
        raise Unreadable(f"No source can be read. {problems} Name an older copy or a snapshot as another source.")

    def _is_another_database(self, candidate: Candidate, source: Source) -> bool:
        name = self.options.database
        if name and candidate is self._first:
            past = next((self._open(each) for each in self.candidates if each.name == self.options.last_good), None)
            return bool(self.options.after_wipe and past and not kinship.are_of_a_kind(past, source))
        is_unknown = name and not candidate.origin
        return bool(is_unknown and (source.is_store or other_tables.is_of_another_kind(name, source.schema)))

    def look_at_base(self) -> None:
        """Count and date the base's messages. This reads every page, so `base` leaves it until other work has begun."""
        assert self._base
        self._look_at(self._base)

    def older(self, wanted: Callable[[Origin], bool] = lambda _: False) -> Iterator[tuple[Source, Lineage]]:
        """Yields the other sources of this store, newest content first. Each is opened when it is reached. A spare
        snapshot is opened only if it is `wanted`."""
        spares = (each for each in self._spares if each.source or (each.origin and wanted(each.origin)))
        for candidate in chain(self._ranked, spares):
            if candidate is not self._base and self._related(candidate) and candidate.source and candidate.lineage:
                # Without messages, nothing would show that an id was another row's before the database was made anew.
                if candidate.lineage == Lineage(DIVERGED) and not self.base.is_store:
                    continue
                yield candidate.source, candidate.lineage

    def put_back(self, source: Source, *, was_used: bool = False) -> None:
        """Close a spare snapshot that never supplied rows. There can be dozens, each as large as the store."""
        candidate = next(each for each in self.candidates if each.source is source)
        if was_used:
            self._lenders.append(candidate)
        elif candidate.is_spare and candidate not in self._lenders:
            self._close(candidate)

    def has_regained_messages(self, since: Source) -> bool:
        """Whether the base has messages that were already deleted in this intact ancestor, as after a merge."""
        ours, theirs = self.base.reader(MESSAGES), since.reader(MESSAGES)
        if not (self.base.is_store and ours and theirs and theirs.sequence):
            return False
        there = RowidSet(theirs.rowids())
        listed = () if ours.tree.intact else (rowid for rowid, _, _ in ours.evidence.rowids())
        return any(rowid <= theirs.sequence and rowid not in there for rowid in chain(ours.rowids(), listed))

    def unsearched_snapshots(self) -> list[Source]:
        """Returns the open sources that are lean snapshots, which have no search index to check their text against."""
        lean = (each for each in self.candidates if each.origin and not each.origin["has_search"])
        return [each.source for each in lean if each.source]

    def searched_before(self, snapshot: Source) -> Source | None:
        """Returns our newest snapshot that is an ancestor of this one and whose text agreed with its search index."""
        reached = snapshot.counter(MESSAGES)
        for candidate in chain(self._ranked, self._spares):
            origin = candidate.origin
            if origin and origin["has_search"] and 0 < origin["highest_id"] <= reached and self._related(candidate):
                assert candidate.source
                if relate(snapshot, candidate.source, is_own=True).relation == ANCESTOR:
                    return candidate.source
                self.put_back(candidate.source)
        return None

    def is_ancestor(self, source: Source) -> bool:
        return any(each is source for each in self.opened_ancestors())

    def is_newer(self, source: Source) -> bool:
        """Whether a later release of Hermes has migrated it than the base, as after going back."""
        assert self._base and self._base.source
        if source is self._base.source:
            return False
        if source.label not in self._is_newer:
            theirs, ours = source.database, self._base.source.database
            # A column may also be an operator's own. Only a merge leaves the file that has it where it is.
            is_later_board = self.options.merge and marks.is_a_later_board(theirs.schema, ours.schema)
            self._is_newer[source.label] = is_later_board or marks.is_newer(theirs, ours)
        return self._is_newer[source.label]

    def is_past(self, source: Source) -> bool:
        return any(each.source is source for each in self.pasts)

    def branches(self) -> Iterator[tuple[Source, int]]:
        """Yields the sources to merge into the base, each with the last message id that the two share."""
        for candidate in self.candidates:
            if candidate.named and candidate is not self._base and self._related(candidate):
                assert candidate.source and candidate.lineage
                if candidate.source.is_store == self.base.is_store and (
                    candidate.lineage.relation == DIVERGED or self.options.merge
                ):
                    yield candidate.source, candidate.lineage.fork
        for candidate in self.pasts:
            if not candidate.named and candidate.source and candidate.lineage:
                yield candidate.source, candidate.lineage.fork

    @cached_property
    def pasts(self) -> list[Candidate]:
        """The newest copy from before each wipe, the latest wipe first."""
        found: list[Candidate] = []
        if not self.options.after_wipe:
            return found
        if not self.base.is_store:
            return self._pasts_by_rows()
        for candidate in self._ranked:
            lineage = candidate.lineage if candidate is not self._base and self._related(candidate) else None
            source = candidate.source
            # If the base is itself an older copy, a copy that merely continues it is not its past.
            if not source or not lineage or lineage.relation != DIVERGED or (lineage.fork and self.authority_lost):
                continue
            if all(each.source and relate(each.source, source, is_own=True).relation == DIVERGED for each in found):
                found.append(candidate)
                if max(source.counter(MESSAGES), source.highest_rowid(MESSAGES)) >= self.options.reached:
                    break
        return found

    def _pasts_by_rows(self) -> list[Candidate]:
        """Goes back through the backups to the last good one, and leaves out each that a later source continues."""
        found: list[Candidate] = []
        named = [each for each in self.candidates if each.named and each is not self._base and self._related(each)]
        later = [each.source for each in named if each.source]
        # If the base is the file in place, its rows have just been judged not to continue the last good backup.
        is_new = not (self.authority_lost or self.options.holds_the_past)
        for candidate in (each for each in self._ranked if each.name in self.options.backups or each in self._later):
            is_last = candidate.name == self.options.last_good
            if candidate is not self._base and self._related(candidate) and (source := candidate.source):
                is_continued = any(relate(each, source, is_own=True) == Lineage(ANCESTOR, 1) for each in later)
                is_apart = candidate.lineage and candidate.lineage.relation == DIVERGED
                if not is_continued and (is_apart or (is_last and is_new)):
                    candidate.lineage = Lineage(DIVERGED)
                    found.append(candidate)
                    later.append(source)
                if _OTHER_ROWS in candidate.notes:
                    candidate.notes.remove(_OTHER_ROWS)
            if is_last:
                break
        return found

    def earlier_than(self, branch: Source) -> Iterator[Source]:
        """The copies that a branch descends from, newest first."""
        others = (each for each in self._ranked if each is not self._base and self._related(each))
        for source in (each for each, _ in self.older()) if branch.is_store else (each.source for each in others):
            is_alike = source and source is not branch and source.is_store == branch.is_store
            if source and is_alike and relate(branch, source).relation == ANCESTOR:
                yield source

    def is_branch(self, source: Source) -> bool:
        return any(each is source for each, _ in self.branches())

    def opened(self) -> list[Source]:
        """Returns the sources of this store that are open, in the order in which they were given."""
        return [
            each.source for each in self.candidates if each.source and each.lineage and each.lineage.relation != FOREIGN
        ]

    def described(self) -> list[Candidate]:
        """Returns every candidate. One that leads to a past that was united has nothing that the store never had."""
        pasts = [each.source for each in self.pasts if each.source]
        for each in (each for each in self.candidates if _NOT_UNITED in each.notes and each.landmarks):
            assert each.landmarks
            relations = (
                landmarks.relate(landmarks.look(past.database, [each.landmarks]), each.landmarks) for past in pasts
            )
            if each in self.pasts or any(relation.kind == SAME_LINE for relation in relations):
                each.notes.remove(_NOT_UNITED)
        return self.candidates

    def opened_ancestors(self) -> list[Source]:
        ancestors = (each for each in self.candidates if each.lineage and each.lineage.relation == ANCESTOR)
        return [each.source for each in ancestors if each.source]

    def compare_all(self) -> None:
        for _ in self.older():
            pass

    def require_unchanged(self) -> None:
        for candidate in self.candidates:
            if candidate.source and capture.fingerprint(candidate.path) != candidate.fingerprint:
                raise StatedbError(
                    f"{candidate.label} changed while it was read. Stop what writes to it, or use a copy.",
                    code="store_changed",
                )

    def schemas(self) -> Iterator[Schema]:
        """Yields the schemas to borrow definitions from: the older copies', then that of an empty Hermes store."""
        for candidate in self._ranked:
            source = self._open(candidate) if candidate is not self._base else None
            is_foreign = candidate.lineage and candidate.lineage.relation == FOREIGN
            # A whole schema borrows only search, which the installed Hermes can lend too.
            is_whole = self._base and self._base.source and self._base.source.schema_is_whole
            if source and source.database.schema.tables and not (is_foreign or (is_whole and self.is_newer(source))):
                yield source.database.schema
                # A lean snapshot's schema is intact but has no search tables, so keep looking.
                if source.database.schema_intact and (not source.is_store or search.BASE in source.schema.entries):
                    break
        if self._template:
            yield self._template

    def _held_before(self, table: str, row: Row) -> bool:
        """Whether the best older copy has the same bytes under this rowid. That identifies a detached page's table."""
        best = next((each for each in self._ranked if each is not self._base), None)
        source = self._open(best) if best else None
        reader = source.reader(table) if source and source.schema_is_whole else None
        twin = reader.find(row.rowid) if reader else None
        return bool(twin and twin.payload == row.payload)

    def _each_to_try(self) -> Iterator[Candidate]:
        yield self._first
        backups = [each for each in self._ranked if each.name in self.options.backups]
        # A file that the operator has named takes the place of the last backup only if it goes on from that.
        for candidate in self._ranked:
            if candidate in backups or not backups or self._continues(candidate, backups[0]):
                yield candidate
        yield from self._spares

    def _was_left_after(self, copy: Candidate, backup: Candidate) -> bool:
        """As when Hermes sets a corrupt board aside. Both its rows and its time must show that it is the later."""
        if not self.options.after_wipe or copy.named or copy.name in self.options.backups:
            return False
        written, saved = (os.path.getmtime(archives.split(each.name)[0]) for each in (copy, backup))
        if written <= (backup.certain_until or saved) or not self._continues(copy, backup):
            return False
        # Damage can hide the progress of a table, but not its counter.
        ours, theirs = (sum(((each.source and each.source.sequences) or {}).values()) for each in (copy, backup))
        return ours > theirs or copy.progress > backup.progress

    def _continues(self, later: Candidate, earlier: Candidate) -> bool:
        ours, theirs = self._open(later), self._open(earlier)
        return bool(ours and theirs and relate(ours, theirs) == Lineage(ANCESTOR, 1))

    @cached_property
    def _template(self) -> Schema | None:
        hermes, name = runtime.here(), self.options.database
        if not hermes.is_hermes or (name and not other_tables.can_create(name)):
            return None
        home = os.path.join(self.scratch, "template")
        path = os.path.join(home, os.path.basename(name) or "state.db")
        with suppress(StatedbError, FileNotFoundError):
            hermes.in_home(home).call(other_tables.create if name else selftest.create_store, path=path)
            return schema_of(path)
        return None

    @cached_property
    def _ranked(self) -> list[Candidate]:
        """The older copies, newest first, judged by their content. File names and file times can mislead."""

        best: Candidate | None = None
        others = [each for each in self.candidates[1:] if each not in self._spares]
        for candidate in others:
            if self._open(candidate):
                self._look_at(candidate)
                # Unpacked copies take room, so only the likeliest stays open until it is needed.
                worse, best = (best, candidate) if not best or recency(candidate) > recency(best) else (candidate, best)
                if worse and not worse.lineage:
                    self._close(worse)
        order = ranked([each for each in others if not each.problem], self._open)
        if backups := [each for name in self.options.backups for each in order if each.name == name]:
            ahead = [each for each in order if each.named and each.progress > backups[0].progress]
            self._later = [each for each in order if self._was_left_after(each, backups[0])]
            order = list(dict.fromkeys((*ahead, *self._later, *backups, *order)))
        for candidate in order[1:]:
            if not candidate.lineage and candidate is not best:
                self._close(candidate)
        return order

    def _related(self, candidate: Candidate) -> bool:
        source = self._open(candidate)
        if source and not candidate.lineage:
            source.complete_schema([self.base.schema])
            candidate.lineage = relate(
                self.base, source, is_own=bool(candidate.origin), remembered=self.options.remembered
            )
            is_ours = self._is_cut_from_ours if source.is_store else self._fits_a_backup
            if candidate.lineage.relation == FOREIGN and is_ours(candidate):
                candidate.lineage = relate(self.base, source, is_own=True)
            self._look_at(candidate)
            relation, fork = candidate.lineage
            if candidate.name in self.options.generations:
                # Both were written at the same time, so neither can have deleted what the other wrote.
                candidate.lineage = Lineage(DIVERGED, max(fork, self.options.generations[candidate.name]))
            elif relation == FOREIGN:
                kind = "store" if self.base.is_store else "database"
                candidate.notes.append(f"It is a copy of another {kind}, and was not used.")
            elif relation == DIVERGED and not source.is_store:
                candidate.notes += [] if candidate.named else [_OTHER_ROWS]
            elif relation == DIVERGED and not candidate.named:
                candidate.notes.append(_NOT_UNITED)
            elif relation == DIVERGED and not fork:
                candidate.notes.append(
                    "It shares no message with this store, and was taken for its past before a wipe."
                )
            elif relation == DIVERGED and not self.options.merge:
                candidate.notes.append(
                    f"It goes on after message {fork}, and was united with the first source, as after a restore. "
                    "If it is simply the newer file, name it first: else what was deleted since comes back."
                )
        return bool(source and candidate.lineage and candidate.lineage.relation != FOREIGN)

    def _is_cut_from_ours(self, candidate: Candidate) -> bool:
        """The conversations that are wanted of a copy are often just those that the store lacks. The rest tells."""
        if not self.options.only.get(candidate.name):
            return False
        with disk.scratch(self.scratch) as folder:
            path = unpack(candidate.name, folder).path
            with closing(Source(candidate.label, path, folder)) as whole:
                whole.complete_schema([self.base.schema])
                return relate(self.base, whole, remembered=self.options.remembered).relation != FOREIGN

    def _fits_a_backup(self, candidate: Candidate) -> bool:
        """A copy may have nothing in common with the database any more, but with one that is known to be its own."""
        ours = (self._open(each) for each in self.candidates if each.origin and each is not candidate)
        return any(each and candidate.source and kinship.is_kin(each, candidate.source) for each in ours)

    def _open(self, candidate: Candidate) -> Source | None:
        if not candidate.source and not candidate.problem:
            try:
                made = unpack(candidate.name, self.scratch, self.options.only.get(candidate.name, ()))
                if self.options.archived and not candidate.named:
                    made = absence.left_out_of(made, self.options.archived, self.scratch)
                candidate.path, candidate.notes, candidate.certain_until = made
                candidate.fingerprint = capture.fingerprint(candidate.path)
                candidate.source = Source(candidate.label, candidate.path, self.scratch)
            except NoSpace:
                raise  # going on without this copy would lose what it holds
            except (StatedbError, OSError) as error:
                # A named source that is unreadable goes into the report. One that is missing is probably a typo.
                is_damaged = isinstance(error, Unreadable) and os.path.isfile(archives.split(candidate.name)[0])
                if candidate.named and not is_damaged:
                    raise
                candidate.problem = str(explain(error)).replace(candidate.path or candidate.name, candidate.label)
                self._close(candidate)
        return candidate.source

    def _close(self, candidate: Candidate) -> None:
        if candidate.source:
            candidate.source.close()
            candidate.source = None
        if os.path.dirname(os.path.dirname(candidate.path)) == self.scratch:
            shutil.rmtree(os.path.dirname(candidate.path), ignore_errors=True)

    def _look_at(self, candidate: Candidate) -> None:
        source = candidate.source
        if source and not source.is_store:
            candidate.progress = kinship.progress(source.database)
        if not source or not source.is_store:
            return
        reader = source.quick_reader(MESSAGES, surveyed=candidate is self._base)
        at = reader.table.position[TIME_COLUMNS[MESSAGES]]
        plausible = filter(is_plausible_time, (row.values[at] for row in reader.in_order(newest_first=True)))
        candidate.messages, candidate.newest_message_at = reader.count(), next(plausible, None)
        if candidate is not self._base:
            candidate.landmarks, candidate.is_whole = landmarks.look(source.database), reader.tree.intact
