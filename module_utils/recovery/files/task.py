"""What a run has to do to Hermes' own files. Nothing here changes the home."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import cached_property

from ... import dates
from ...catalog import labels
from ...catalog.files import formats as entries
from ...catalog.files import setbacks, states, versions
from ...catalog.files.states import FilesState
from ...catalog.offsite import place
from ...catalog.points import Points, points
from ...errors import BadSetting, StatedbError
from ...hermes import cron_jobs, own_files
from ...hermes.seeds import Seeds
from ...hermes.store import Store
from ...host import files, mounts
from ...next_step import advice, name_of, step
from ...text import first_of
from ..journal import END, Journal
from ..settings import Settings
from . import nodes, past, undoing
from .nodes import FILE, FilesWork, Replacement, kind_of
from .record import FilesIncident, new_record
from .wishes import Wishes

_LISTED = 10


class FilesTask:
    """A run that was cut off goes on from the point that it had chosen, if it is asked for again or if this is a
    recovery. Any other operation ends it as it is."""

    def __init__(self, store: Store, settings: Settings, scratch: str) -> None:
        self.store, self.scratch, self.incidents = store, scratch, FilesIncident.all(store)
        self.kind, typed = settings.kind, settings.restore_from or labels.LATEST[0]
        self.record = new_record(settings.files, typed if self.kind.from_a_copy else None)
        self.cut_off = [each for each in self.incidents if each.is_open]
        self.resumed = next((each for each in self.cut_off[-1:] if self._goes_on_with(each)), None)
        if self.resumed:
            self.cut_off.remove(self.resumed)
            self.kind, self.record = self.resumed.journal.kind, self.resumed.record
        if self.kind.from_a_copy and not self.record["files"]:
            raise BadSetting(f"Say in {name_of('files')} which files are to be restored.")
        self.lost_at = None if self.kind.undoes else setbacks.of_lost_home(store)
        self._seeds = Seeds(store) if self.kind.repairs and self.state else None

    def _goes_on_with(self, incident: FilesIncident) -> bool:
        is_begun = bool(incident.record["point"] or incident.replacements)
        is_the_same = all(incident.record.get(key) == self.record.get(key) for key in ("files", "restore_from"))
        return is_begun and (self.kind.repairs or (incident.journal.kind == self.kind and is_the_same))

    @cached_property
    def state(self) -> FilesState | None:
        wanted = None if self.kind.undoes else self.record["point"] or self.record["restore_from"] or self.lost_at
        if wanted:
            return states.state_at(self.store, wanted, self.scratch)
        return lost_with_its_backups(self.store, self.scratch) if self.kind.repairs else None

    @property
    def point(self) -> str | None:
        """A name that keeps its meaning when further points are taken."""
        choice = self.state.choice if self.state else None
        if choice and choice.remote and choice.taken_at:
            return dates.exactly(choice.taken_at + 1e-6)
        return choice.source if choice else None

    def work(self) -> FilesWork:
        """Looks at the home anew each time."""
        state = self.state
        notes = [each for incident in self.cut_off for each in self._on_ending(incident)]
        with self.store.account.acting():
            if state:
                wanted, more = self._from_a_point(state)
            elif self.kind.undoes and not any(_did_nothing(each) for each in self.cut_off):
                wanted, more = undoing.wanted(self.incidents, self.record["files"])
            else:
                wanted, more = [], []
            work = FilesWork([], notes + more, [])
            work.replacements.extend(nodes.needed(self._with_finished_jobs(each, work) for each in wanted))
            if state and self.kind.from_a_copy and not self.resumed:
                same = (path for path in self.record["files"] if not _touches(work.replacements, path))
                work.notes.extend(self._on_no_change(path, state) for path in same)
        return work

    def has_work(self, work: FilesWork) -> bool:
        """Even with no file to replace, there may be a run to end, or a deleted home to take off the record."""
        return bool(work.replacements or self.resumed or self.cut_off or (self.kind.repairs and self.lost_at))

    def is_home_whole(self) -> bool:
        """Whether a deleted home, if there was one, has all its files back."""
        if self.kind.repairs or not self.lost_at:
            return bool(self.kind.repairs and self.state)
        with suppress(StatedbError, OSError):
            state, seeds = states.state_at(self.store, self.lost_at, self.scratch), Seeds(self.store)
            with self.store.account.acting():
                wishes = Wishes(self.store, state)
                wishes.fill_in(seeds)
                return not nodes.needed(wishes.by_place.values())
        return False

    def _from_a_point(self, state: FilesState) -> tuple[list[Replacement], list[str]]:
        wishes = Wishes(self.store, state)
        for path in self.record["files"]:
            self._require_saved(path, wishes)
            wishes.restore(path)
        if self._seeds:
            wishes.fill_in(self._seeds)
            wishes.go_on_with(self.record["replacements"])
        notes = [*state.choice.gaps, *state.choice.notes]
        for names, fate in (
            (wishes.not_in_the_copy, "the backup does not have them"),
            (wishes.in_no_backup, "they are databases, too large or unreadable, so no backup has them"),
        ):
            if names:
                notes.append(f"These files stay as they are, because {fate}: {_listed(names)}.")
        if names := wishes.written_since:
            remedy = advice("To get the old ones back, run {restore}.", files=names, restore_from=self.point or "")
            notes.append(f"These files were written after the home was deleted, and stay: {_listed(names)}. {remedy}")
        if self._seeds and state.choice.remote:
            # A store whose backups are gone shows no sign of the loss, so its own recovery may have left it alone.
            merge = advice("run {restore}.", merge=True, restore_from=self._end_of(state))
            notes.append(f"If the conversations of the deleted home are still missing, {merge}")
        return list(wishes.by_place.values()), notes

    def _end_of(self, state: FilesState) -> str:
        """Returns the time of the last conversations in the copy off the host that has these files."""
        span = state.choice.remote and state.choice.remote.offer.copy.stores.get(place.key_of(self.store.main))
        return dates.exactly(max(span.until, span.ended) + 1e-6) if span else self.point or ""

    def _require_saved(self, path: str, wishes: Wishes) -> None:
        tops, choice = wishes.tops(path), wishes.state.choice
        if any(each.kind != entries.UNSAVED for each in tops):
            return
        if not tops and not own_files.covers(path):
            raise versions.never_saved(self.store, path)
        cause = f"{choice} does not have {path}" + (f", because {tops[0].problem}." if tops else ".")
        earlier = past.last_that_differed(self.store, path, choice)
        if not earlier:
            raise StatedbError(cause, step("To see its versions, run {catalog}.", files=[path]), code="no_copy")
        remedy = step("To get it back from there, run {restore}.", files=[path], restore_from=earlier.source)
        raise StatedbError(f"{cause} The point of {dates.text_of(earlier.at)} has it.", remedy, code="no_copy")

    def _on_no_change(self, path: str, state: FilesState) -> str:
        line, earlier = (
            f"{path} is already as that point has it.",
            past.last_that_differed(self.store, path, state.choice),
        )
        if not earlier:
            return line
        remedy = advice("To get that version, run {restore}.", files=[path], restore_from=earlier.source)
        return f"{line} Before that, it last differed at {dates.text_of(earlier.at)}. {remedy}"

    def _on_ending(self, incident: FilesIncident) -> list[str]:
        if not incident.replacements or (self.kind.undoes and not incident.journal.kind.undoes):
            return []
        names = _listed([each["name"] for each in incident.replacements])
        return [f"Incident {incident.journal.id} was cut off, and stays so. It may have replaced only some of {names}."]

    def _with_finished_jobs(self, replacement: Replacement, work: FilesWork) -> Replacement:
        """Keeps Hermes from running again what it has run since."""
        old, new = replacement.old, replacement.new
        if replacement.name != cron_jobs.JOBS or kind_of(new) != FILE or old == new:
            return replacement
        present = nodes.content_at(replacement.place) if kind_of(old) == FILE else None
        runs = cron_jobs.runs_in(self.store.folder)
        carried = cron_jobs.carry_over(replacement.read(), self._later_jobs, runs, present)
        work.notes.extend(carried.notes)
        work.may_repeat.extend(carried.may_repeat)
        if dropped := cron_jobs.missing_from(carried.content, present or b""):
            work.notes.append(f"These cron jobs are newer, and are only in the file that is set aside: {dropped}.")
        return replacement.holding(carried.content)

    @cached_property
    def _later_jobs(self) -> list[bytes]:
        if not self.state:
            return []
        return cron_jobs.turning_points(
            past.later_contents(self.store, cron_jobs.JOBS, self.state.choice, self.scratch)
        )


def lost_with_its_backups(store: Store, scratch: str) -> FilesState | None:
    """Returns the files as the copies off the host had them before the host's history began, if nothing that anyone
    had written is left."""
    if not store.offsite:
        return None
    present = points(store)
    if present.all and not _may_be_of_a_new_home(store, present):
        return None
    began = min((each.at for each in present.all), default=0)
    wanted = dates.exactly(min(began, time.time()) - 1e-3) if present.all else labels.LATEST[0]
    try:
        state, seeds = states.state_at(store, wanted, scratch), Seeds(store)
    except StatedbError as error:
        if error.code != "no_copy":
            raise
        return None
    with store.account.acting():
        for entry in (each for each in state.entries() if each.kind == entries.FILE and not each.link):
            path, parts = os.path.join(store.folder, entry.path), entry.path.split("/")
            with suppress(OSError):
                if not parts[0].startswith(".") and files.size(path) and files.sha256(path) == entry.sha256:
                    folders = ("/".join(parts[:depth]) for depth in range(2, len(parts)))
                    if not (seeds.is_seed(entry.path, state.read(entry)) or any(map(seeds.is_bundled_skill, folders))):
                        return None
    return state


def _may_be_of_a_new_home(store: Store, present: Points) -> bool:
    """A job may have saved the new home before anyone looked. A recovery, or the operator's word, settles that."""
    has_its_beginning = any(each.chain and each.chain.number == 1 for each in present.chains)
    if not (has_its_beginning and place.may_replace_a_home(store)):
        return False
    is_accepted = any(each.get("starts_over") for each in points(store.main).manifests)
    return not (is_accepted or any(each.kind.repairs and each.state == END for each in Journal.all(store)))


def _did_nothing(incident: FilesIncident) -> bool:
    """A rollback is then not meant for the operation before it."""
    return not incident.replacements and not incident.journal.kind.undoes


def _touches(replacements: list[Replacement], path: str) -> bool:
    return any(mounts.is_within(each.name, path) for each in replacements)


def _listed(names: list[str]) -> str:
    return ", ".join(first_of(list(dict.fromkeys(names)), _LISTED))
