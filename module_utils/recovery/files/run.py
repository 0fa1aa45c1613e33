"""Restores Hermes' own files, brings back those of a deleted home, and undoes either. Hermes goes on running."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from ... import findings
from ...backups import moving
from ...backups.files import take
from ...catalog import labels
from ...catalog.files import setbacks
from ...errors import Busy, StatedbError, explain
from ...hermes import homes, own_files, places
from ...hermes.store import Store
from ...host import files, locks
from ...salvage.formats import REPORT_FORMAT, Report
from .. import locking
from ..journal import END, REPORT, Journal
from ..outcome import INTERRUPTED, RECOVERED, Result
from ..settings import Settings
from . import replacing, telling
from .nodes import FilesWork, Replacement
from .planning import FAILURES, is_needed, plan, possible, predict, scratch_for
from .record import FilesIncident
from .task import FilesTask

__all__ = ["carry_out", "is_needed", "plan", "predict"]

_TRIES = 3
_PATIENCE = 20.0


def carry_out(store: Store, settings: Settings, *, is_a_step: bool = False) -> Result:
    """If this `is_a_step` of other work, that has the lock, and restarts Hermes."""
    try:
        # A run may have been killed before its incident had left the home.
        moving.move_out(store.main, is_locked=is_a_step, only=homes.INCIDENTS)
        with scratch_for(store) as scratch:
            task = FilesTask(store, settings, scratch)
            work = possible(task)
            if not task.has_work(work):
                return telling.predicted(task, work)
            places.make_home(store.folder, store.account)
            with nullcontext() if is_a_step else locking.as_operator(store.main, settings.operator):
                # Another run may have ended, or been cut off, before this one had the lock.
                if [each.data for each in Journal.all(store)] != [each.journal.data for each in task.incidents]:
                    task = FilesTask(store, settings, scratch)
                    work = possible(task)
                return _carry_out(task, work, settings, is_a_step)
    except FAILURES as error:
        return telling.refused(store, explain(error))


def _carry_out(task: FilesTask, work: FilesWork, settings: Settings, is_a_step: bool) -> Result:
    store = task.store
    Journal.sweep(store)
    if not (work.replacements or task.resumed):
        _end_those_cut_off(task)
        _save_and_settle(task, work)
        return {**telling.nothing_to_do(task, work), "changed": True}
    incident = task.resumed or _begin(task, settings)
    has_begun, is_saved = bool(task.resumed), False
    try:
        incident.add([])
        with _hermes_held_off(store, work.replacements):
            for tries_left in reversed(range(_TRIES)):
                try:
                    incident.remove_drafts()
                    work = task.work()
                    drafts = _make_ready(incident, work.replacements)
                    if not has_begun:
                        is_saved = _save(store, work)
                    has_begun = True
                    with store.account.acting():
                        replacing.put_in_place(work.replacements, drafts)
                    break
                except replacing.ChangedMeanwhile:
                    if not tries_left:
                        raise
        _end_those_cut_off(task)
        # While the last point has the files from before, the same command would undo its own work.
        is_latest = (task.record["restore_from"] or "").strip().lower() in labels.LATEST
        _save_and_settle(task, work, insist=is_saved and is_latest)
        _end(incident, RECOVERED, telling.message(task, incident))
    except FAILURES as error:
        with suppress(OSError):
            incident.remove_drafts()
            if not has_begun:
                incident.journal.discard()
        if not has_begun:
            raise
        return telling.cut_short(task, incident, explain(error))
    with suppress(*FAILURES):
        incident.journal = incident.journal.put_away()
    return telling.done(task, incident, work, is_a_step=is_a_step)


def _begin(task: FilesTask, settings: Settings) -> FilesIncident:
    journal = Journal.begin(
        task.store,
        verdict=findings.verdict(telling.faults(task)),
        findings=list(telling.faults(task)),
        operation=task.kind.name,
        operator=settings.operator,
        unattended=settings.unattended,
        run=settings.run,
    )
    task.record["point"] = task.point
    return FilesIncident(journal, task.record)


def _make_ready(incident: FilesIncident, replacements: Sequence[Replacement]) -> dict[str, str]:
    store = incident.journal.store
    with store.account.acting():
        profile = os.path.realpath(store.folder)
        incident.add([replacing.keep(each, profile, incident.journal.folder) for each in replacements])
        return replacing.write_drafts(replacements)


@contextmanager
def _hermes_held_off(store: Store, replacements: Sequence[Replacement]) -> Iterator[None]:
    """Hermes reads, changes and writes some files under a lock, and would otherwise write its older version over ours.
    A lock file that it has never made is not made here."""
    with ExitStack() as stack:
        for name in sorted({lock for each in replacements if (lock := _lock_for(each.name))}):
            path = os.path.join(store.folder, name)
            with store.account.acting():
                if os.path.isfile(path) and not stack.enter_context(locks.held(os.path.realpath(path), _PATIENCE)):
                    raise Busy(f"Hermes does not let go of {path}. Try again, or stop Hermes first.")
        yield


def _lock_for(name: str) -> str | None:
    if own_files.is_memory(name):
        return f"{name}.lock"
    return {own_files.CRON_JOBS: "cron/.jobs.lock", "auth.json": "auth.lock"}.get(name)


def _save(store: Store, work: FilesWork, *, insist: bool = False) -> bool:
    """The old files are in the incident's folder too, so the work does not depend on this."""
    try:
        for each in take.increment(store)["findings"][:1]:
            raise StatedbError(f"{each['message'].rstrip('.')}.", code=each["code"])
    except FAILURES as error:
        if insist:
            raise
        work.notes.append(f"No backup of the files could be taken during the work. {explain(error)}")
        return False
    return True


def _save_and_settle(task: FilesTask, work: FilesWork, *, insist: bool = False) -> None:
    _save(task.store, work, insist=insist)
    if task.is_home_whole():
        setbacks.end_lost_home(task.store)


def _end_those_cut_off(task: FilesTask) -> None:
    for each in task.cut_off:
        each.remove_drafts()
        _end(each, INTERRUPTED, f"It was cut off, and a later run by {locking.operator()} took over.")


def _end(incident: FilesIncident, outcome: str, message: str) -> None:
    journal, names = incident.journal, list(dict.fromkeys(each["name"] for each in incident.replacements))
    if not names and outcome != RECOVERED:
        journal.discard()
        return
    with journal.store.account.acting():
        files.write_json(journal.path(REPORT), _NO_ROWS)
    journal.step(END, outcome=outcome, message=message, installed=bool(names), files=names)


# Every incident that has installed something has a report, which says whether it may expire.
_NO_ROWS: Report = {
    "format": REPORT_FORMAT,
    "verified": True,
    "complete": True,
    "output": None,
    "quarantine": None,
    "message_loss": {"lost": 0, "partial": 0, "at_most": 0},
    "sources": [],
    "tables": {},
    "checks_passed": [],
    "problems": [],
    "not_checked": [],
    "notes": [],
}
