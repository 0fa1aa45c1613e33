"""Steps 4 to 8, as one journalled call: stop, catch up, swap, start, verify."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ...errors import Busy, NotBegun, StatedbError, explain, reason_of
from ...findings import STALE_HANDLES
from ...hermes import homes, places, service_discovery, services
from ...hermes.store import Store
from ...host import container_units, disk, files, holders
from ...next_step import step
from ...process import detach
from .. import locking, outcome, plan, prepare, retention
from ..files import run as own_files
from ..formats import JournalFields
from ..journal import END, PREPARED, START, STOP, Journal
from ..operations.request import RECOVER
from ..outcome import FAILED, INTERRUPTED, RECOVERED, REFUSED, Result
from ..settings import Settings
from . import verification
from .downtime import Downtime
from .store_run import StoreRun

_START_PATIENCE = 30.0
# One scan of /proc can miss a script that forks and exits meanwhile, or a process in the middle of an exec.
_QUIET_LOOKS = 5


def begin(store: Store, settings: Settings) -> Result:
    """Finishes what an earlier run has left, then takes steps 1 to 3."""
    try:
        if store.is_files:
            return own_files.carry_out(store, settings)
        return prepare.prepare(store, settings, resume(store, settings))
    except Busy as error:
        return outcome.turned_away(store, error)


def commit(prepared: Sequence[tuple[Store, str]], settings: Settings) -> list[Result]:
    """Install these incidents. The work runs detached, so that a dropped connection cannot leave Hermes stopped."""
    with ExitStack() as stack:
        for store in {each.main.path: each for each, _ in prepared}.values():
            stack.enter_context(locking.as_operator(store, settings.operator))
        journals = [Journal.named(store, incident) for store, incident in prepared]
        due = sorted(
            (each for each in journals if each.state == PREPARED), key=lambda each: not each.store.has_sessions
        )
        ready = [StoreRun(each, services_of(each.store, settings), settings) for each in due]
        groups = list(filter(None, (_cleared(group, settings) for group in _grouped(ready))))
        for one in (one for group in groups for one in group):
            # Record the interpreter now: it is found from running processes, which are about to stop.
            one.journal.record(python=one.store.runtime.hermes_python or one.store.runtime.python)
        cause = detach.run(partial(_run_all, groups, settings))
        for journal in journals:
            finish_interrupted(journal.store, settings, cause)
        ended = [Journal.named(each.store, each.id).put_away() for each in journals]
        begun = {(one.store.path, one.journal.id) for group in groups for one in group}
        if cause and any(each.state == PREPARED for each in ended):
            raise NotBegun(f"{cause.cause} Nothing was stopped.", *cause.steps, code=cause.code)
        results = [outcome.of(each, changed=(each.store.path, each.id) in begun, cause=cause) for each in ended]
        for journal, result in zip(ended, results):
            if journal.kind.is_upkeep and result["outcome"] == RECOVERED:
                retention.prune(journal.store, result, dry_run=False)
        return results


def conclude(prepared: Sequence[tuple[Store, str]], settings: Settings, withdrawal: str | None = None) -> list[Result]:
    """Commits the incidents, or withdraws them for that reason. A refusal to begin is each store's result."""
    try:
        return withdraw(prepared, withdrawal) if withdrawal else commit(prepared, settings)
    except (Busy, NotBegun) as error:
        return [outcome.turned_away(store, error) for store, _ in prepared]


def withdraw(prepared: Sequence[tuple[Store, str]], reason: str) -> list[Result]:
    """End these incidents without stopping Hermes, and delete their new stores to free the disk."""
    results = []
    for store, incident in prepared:
        with locking.as_operator(store):
            journal = Journal.named(store, incident)
            if journal.state == PREPARED:
                _refuse(journal, StatedbError(reason, code="withdrawn"))
            results.append(outcome.of(journal.put_away(), changed=False))
    return results


def resume(store: Store, settings: Settings) -> Result | None:
    """Finish a run that was killed: start Hermes again on whichever store is in place."""
    if not any(journal.interrupted for journal in Journal.of_profile(store)):
        return None
    plan.require_resumable(store, settings)
    if not settings.unattended:
        places.make_home(store.folder, store.account)
    with locking.as_operator(store, settings.operator):
        return finish_interrupted(store, settings)


def finish_interrupted(store: Store, settings: Settings, cause: StatedbError | None = None) -> Result | None:
    """Covers the whole profile, since any of its incidents may have left Hermes stopped. Returns how the store's own
    has ended, or else what the others mean for it."""
    own, of_another = None, None
    unfinished = [each for each in Journal.of_profile(store) if each.interrupted and not each.needs_its_own_run]
    for found in sorted(unfinished, key=lambda each: not each.store.has_sessions):
        journal = Journal.named(found.store, found.id)
        await_a_start(journal.store, journal.data.get("services", {}).get("command_homes", []), journal.began(START))
        running = service_discovery.recorded(found.store, settings.controls, journal.data.get("services", {}))
        cause = cause or StatedbError("An earlier recovery was interrupted.", code="process_died")
        one = StoreRun(journal, running, settings, INTERRUPTED, cause)
        cause = detach.run(partial(_conclude, [one], Downtime([journal], running, settings), settings))
        result = outcome.of(Journal(found.store, journal.folder).put_away(), changed=True, cause=cause)
        if found.store.name == store.name:
            own = result
        else:
            of_another = outcome.of_another(store, result)
    return own or of_another


def await_a_start(store: Store, folders: Sequence[str], began: float) -> None:
    """Wait for an earlier start command to finish. Unlike a unit, a command run twice starts Hermes twice."""
    deadline = time.monotonic() + disk.patience(_START_PATIENCE, store.path)
    quiet_looks = 0
    while folders and began and time.monotonic() < deadline and quiet_looks < _QUIET_LOOKS:
        quiet_looks = 0 if service_discovery.is_starting(store, folders, began) else quiet_looks + 1
        time.sleep(0.1)


def services_of(store: Store, settings: Settings) -> services.Services:
    return service_discovery.running(store, settings.controls, service_discovery.lasting(store))


def _grouped(runs: list[StoreRun]) -> list[list[StoreRun]]:
    """Group the stores that share a service, or another process that has to end."""

    def marks(one: StoreRun) -> set[object]:
        return one.running.marks | {holder.process.pid for holder in one.running.foreign}

    groups: list[list[StoreRun]] = []
    for one in runs:
        linked = [group for group in groups if any(marks(each) & marks(one) for each in group)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(each for group in linked for each in group), one])
    return sorted(groups, key=lambda group: not group[0].store.has_sessions)


def _cleared(group: list[StoreRun], settings: Settings) -> list[StoreRun]:
    """Returns those for which Hermes may be stopped, and ends the others. A refusal for a session store holds for the
    whole group, but one for another database must not keep the conversations from being recovered."""
    going, refusals = [], []
    for one in group:
        own = _obstacles(one, settings)
        if own and not one.store.has_sessions:
            _refuse(one.journal, *own)
        else:
            going.append(one)
            refusals += own
    if going:
        together = services.merged([one.running for one in going])
        refusals = plan.bystanders(together, [one.store.path for one in going]) + refusals
    if not refusals:
        return going
    for one in going:
        _refuse(one.journal, *{str(each): each for each in refusals}.values())
    return []


def _obstacles(one: StoreRun, settings: Settings) -> list[StatedbError]:
    scan = holders.scan(one.store.path)
    refusals = plan.stop_refusals(one.running, scan, settings)
    refusals += [plan.unfinished_upgrade(each) for each in Journal.all(one.store) if each.needs_its_own_run]
    if scan.stale and not one.journal.kind.takes_deleted_files:
        reason = f"{scan.stale[0]} holds deleted files now."
        refusals.append(StatedbError(reason, step("Run {recover} first."), code="recover_first"))
    # The journal is the Hermes user's word. Root must not stop the users of a file that a link now leads to.
    status = files.status_of(one.store.path)
    is_anothers = status and status.st_uid != one.store.account.uid
    if is_anothers or not one.journal.is_in_place(one.journal.data["old_file"]):
        reason = f"{one.store.path} is another file than the one that was captured. Run this again."
        refusals.append(StatedbError(reason, code="store_changed"))
    return refusals


def _refuse(journal: Journal, *refusals: StatedbError) -> None:
    journal.discard_work()
    journal.step(END, outcome=REFUSED, message=" ".join(map(str, refusals)), **reason_of(*refusals))


def _run_all(groups: list[list[StoreRun]], settings: Settings) -> None:
    """Run the groups in turn. After a failure, no more services are stopped."""
    failed = False
    for group in groups:
        if failed:
            reason = "Another store's recovery on this host has failed. Run this again."
            for one in group:
                _refuse(one.journal, StatedbError(reason, code="other_store_failed"))
        else:
            _run(group, settings)
            failed = any(one.journal.data["outcome"] != RECOVERED for one in group)


def _run(group: list[StoreRun], settings: Settings) -> None:
    together = services.merged([one.running for one in group])
    for one in group:
        for status in filter(container_units.runs_containers, together.units):
            container_units.note(status, homes.split_profile(one.store.folder)[0])
        one.journal.step(STOP, services={**together.as_dict(), "has_gateway": one.running.has_gateway})
        for earlier in Journal.of_profile(one.store):
            # This run starts Hermes, so an earlier run no longer has to.
            if together.by_command and earlier.data.get("may_yet_exit"):
                earlier.record(may_yet_exit=[])
    downtime = Downtime([one.journal for one in group], together, settings)
    try:
        downtime.stop()
    except Exception as error:
        for one in group:
            one.cause = explain(error)
    else:
        for one in group:
            one.install(downtime)
    _conclude(group, downtime, settings)


def _conclude(group: list[StoreRun], downtime: Downtime, settings: Settings) -> None:
    """Start the services that were running, whatever happened before. Then verify and end each incident."""
    start_error = downtime.start()
    for number, one in enumerate(group):
        # The services started together, so only the first store waits for them to settle.
        one.verify(start_error, dataclasses.replace(settings, settle_seconds=0) if number else settings)
    stale = (one for one in group if one.trouble and one.trouble.kind == verification.HANDLES)
    again = [one for one in stale if not one.journal.data.get("second_try")]
    for one in group:
        if one not in again:
            one.conclude(downtime)
    if again:
        _restart_once_more(again, settings)


def _restart_once_more(runs: list[StoreRun], settings: Settings) -> None:
    """Restart under new incidents, since the rows in the deleted files may need another new store."""
    seconds = []
    for one in runs:
        facts = JournalFields(verdict=STALE_HANDLES, operation=RECOVER, is_sound=True, second_try=True)
        facts.update(
            {"old_file": files.identity(one.store.path), "unattended": settings.unattended, "run": settings.run}
        )
        journal = Journal.begin(one.store, **facts)
        journal.step(PREPARED, outcome=FAILED, message="It was not begun.")
        seconds.append(StoreRun(journal, services_of(one.store, settings), settings))
    with suppress(Exception):
        if cleared := _cleared(seconds, settings):
            _run(cleared, settings)
    for one, second in zip(runs, seconds):
        one.conclude_after(second.journal)
