"""Steps 2 and 3: capture the store, then build and verify the new one while Hermes still runs."""

from __future__ import annotations

import os
import time
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..backups import moving
from ..backups.snapshots import take
from ..catalog import checks, choice, verdicts
from ..catalog.archived import shelf
from ..catalog.points import points
from ..catalog.sources import Origin
from ..errors import StatedbError, explain, reason_of
from ..findings import NOT_WRITABLE
from ..hermes import places
from ..hermes.homes import INCIDENTS
from ..hermes.store import Store
from ..host import files, mounts
from ..salvage.formats import Report
from . import (
    build,
    captures,
    causes,
    consent,
    inputs,
    late_rows,
    locking,
    outcome,
    permissions,
    plan,
    retention,
    timeline,
)
from .files import planning as own_files
from .formats import JournalFields
from .journal import CAPTURE, END, PREPARED, REPORT, UPLOAD, WORK, Journal
from .operations import deleted_files
from .operations.request import BuildRequest
from .outcome import ABANDONED, HEALTHY, INTERRUPTED, READY, RECOVERED, REFUSED, Result
from .planned import Plan
from .settings import Settings


def predict(store: Store, settings: Settings) -> Result:
    """Check mode: the verdict, the candidates and the expected loss. Nothing is left behind."""
    if store.is_files:
        return own_files.predict(store, settings)
    result = _predict(store, settings, plan.make(store, settings))
    if settings.kind.is_upkeep and outcome.succeeded(result):
        retention.prune(store, result, dry_run=True)
    return result


def prepare(store: Store, settings: Settings, resumed: Result | None = None) -> Result:
    """The caller first finishes what an earlier run left, and `resumed` is how that ended."""
    if resumed and resumed["outcome"] not in (INTERRUPTED, RECOVERED):
        return resumed
    # An incident may have failed to remove its scratch files.
    for ended in (each for each in Journal.all(store) if each.state == END):
        ended.discard_work()
    # A run may have been killed before its incident had left the home.
    if not _names_a_copy_in_the_home(store, settings):
        moving.move_out(store.main, only=INCIDENTS)
    planned, mended = plan.make(store, settings), []
    if planned["action"] == "recover" and NOT_WRITABLE in plan.faults(planned):
        verdict, mended = planned["verdict"], permissions.mend(store, settings.named_home, dry_run=False)
        planned = {**plan.make(store, settings), "verdict": verdict}
    if resumed and planned["action"] == "none" and resumed["outcome"] == RECOVERED:
        return resumed
    # After permissions are mended, Hermes needs a restart: it runs without a store that it could not write.
    if planned["action"] == "refuse" or (planned["action"] == "none" and not mended):
        result = outcome.without_work(planned)
    elif consent.lacks_confirmation(settings):
        result = _predict(store, settings, planned)
    else:
        places.make_home(store.folder, store.account)
        with locking.as_operator(store):
            result = _prepare(store, settings, planned, mended)
            if settings.kind.is_upkeep and result["outcome"] == HEALTHY:
                retention.prune(store, result, dry_run=False)
    before = [resumed["msg"]] if resumed else []
    before += [f"Mended: {change}" for change in mended if "incident" not in result]
    return {**result, "changed": result["changed"] or bool(before), "summary": before + result["summary"]}


def unattended(store: Store, settings: Settings, planned: Plan) -> Result:
    """The caller holds a job's lock and not an operator's, so that a person's run can end this one."""
    with suppress(StatedbError, OSError):
        moving.make_place(store.main)
    return _prepare(store, settings, planned, [])


def rehearse(store: Store, settings: Settings, planned: Plan) -> Report | None:
    with store.scratch() as scratch:
        request = inputs.request(store, settings, planned, scratch)
        state = captures.keep(store, scratch, settings.operation)
        captures.keep_retired(store, state)
        _diagnose(store, planned, request, state)
        attempt = partial(store.runtime.call, build.rehearse, store.path, state, request)
        return _build(store, request, scratch, attempt)


def _predict(store: Store, settings: Settings, planned: Plan) -> Result:
    if planned["action"] != "recover":
        return outcome.without_work(planned)
    if NOT_WRITABLE in plan.faults(planned):
        return outcome.predicted(planned, None, None)
    try:
        report = rehearse(store, settings, planned)
    except (StatedbError, OSError) as error:
        return outcome.explained(outcome.not_built(planned, explain(error)), planned)
    objection = consent.objection(report, consent.of(settings))
    return outcome.explained(outcome.predicted(planned, report, objection), planned)


def _diagnose(store: Store, planned: Plan, request: BuildRequest, state: str) -> None:
    """Hermes still runs. The request takes the cause into every report that is built from it."""
    cause = causes.of_copy(store, state, planned["findings"], planned, time.time())
    planned["diagnosis"] = request.diagnosis = cause


def _prepare(store: Store, settings: Settings, planned: Plan, mended: list[str]) -> Result:
    take_over(store)
    if not _names_a_copy_in_the_home(store, settings):
        moving.move_out(store.main, is_locked=True, insist=True)
    with store.account.acting():
        files.make_folder(os.path.dirname(store.path))  # a board's folder goes with the board
    if planned["findings"]:
        checks.note(store, checks.last_increment(store), planned["findings"])
        verdicts.note(store, planned["findings"])
    journal = Journal.begin(
        store,
        position=points(store, trusting=True).next_position(),
        verdict=planned["verdict"],
        findings=list(planned["findings"]),
        takes_writes=planned["takes_writes"],
        operation=settings.operation,
        operator=settings.operator,
        run=settings.run,
        unattended=settings.unattended,
        mended=mended,
        prelude=timeline.events(store),
        failed_writes=timeline.failed_writes(store),
    )
    try:
        if settings.kind.archives:
            moving.make_ready(store)  # an archive goes there before the snapshot does
        request = inputs.request(store, settings, planned, journal.place(UPLOAD))
        journal.record(**vars(request), old_file=files.identity(store.path))
        state = captures.keep(store, journal.place(CAPTURE), settings.operation)
        retired = captures.keep_retired(store, state)
        seen = inputs.views_of(journal)
        with store.account.acting():
            unsaved = bool(deleted_files.at_stake(seen))
        journal.record(unsaved_views=unsaved, retired=retired)
        _diagnose(store, planned, request, state)
        journal.data["diagnosis"] = request.diagnosis  # the next step writes it
        journal.place(WORK)
        attempt = partial(store.runtime.call, build.build, store.path, [state], seen, journal.folder, request)
        report = _build(store, request, journal.place(UPLOAD), attempt)
        if store.offsite and report:
            journal.record(**vars(request))
            with store.account.acting():
                files.write_json(journal.path(REPORT), report)
        refusal = consent.objection(report, consent.of(settings))
        if report and not refusal:
            if settings.kind.archives:
                shelf.enrol(store)
            if settings.kind.is_upkeep:
                # With its search, the store from before an archiving would take back much of the room that was won.
                is_lean = settings.kind.archives and store.has_sessions
                journal.record(snapshot=str(take.snapshot(store, lean=is_lean)["snapshot"]))
            store.runtime.call(late_rows.get_ahead, store.path, journal.folder, request)
    except (StatedbError, OSError) as error:
        return _give_up(journal, outcome.explained(outcome.not_built(planned, explain(error)), planned))
    if refusal and (not settings.kind.repairs or settings.unattended):
        return _give_up(journal, outcome.explained(outcome.predicted(planned, report, refusal), planned))
    if refusal:
        _end(journal, outcome=REFUSED, message=str(refusal), **reason_of(refusal))
        retention.drop_captures_within(journal)
    else:
        message = "The new store is built and verified." if report else "The store can stay; its users are restarted."
        journal.step(PREPARED, outcome=READY, message=message)
    return outcome.of(journal.put_away(), changed=not refusal or bool(mended))


def _names_a_copy_in_the_home(store: Store, settings: Settings) -> bool:
    """Such a path has to stay valid for this run."""
    named = (store.account.expand(each) for each in (settings.restore_from, *settings.extra_sources) if each)
    folders = moving.left_in_the_home(store.main)
    return any(mounts.is_within(os.path.realpath(path), folder) for path in named for folder in folders)


def _build(store: Store, request: BuildRequest, folder: str, attempt: Callable[[], Report | None]) -> Report | None:
    """Draws on the copies off the host, but only if the host's own files would lose messages. `attempt` builds from
    the request as it then stands. A copy is fetched into `folder`."""
    if not (request.kind.repairs and store.offsite):
        return attempt()
    try:
        report = attempt()
    except StatedbError as error:
        if error.code != "no_copy":
            raise
        is_added, doubt = _add_a_copy(store, request, folder)
        if not is_added:
            cause = f"{error.cause} {doubt or 'There is no copy off the host either.'}"
            raise StatedbError(cause, *error.steps, code=error.code) from None
        return attempt()
    if not report or (consent.is_of_its_kind(report) and report["message_loss"]["at_most"] == 0):
        return report
    is_added, doubt = _add_a_copy(store, request, folder)
    if doubt:
        request.notes.append(doubt)
        report["notes"].append(doubt)
    return attempt() if is_added else report


def _add_a_copy(store: Store, request: BuildRequest, folder: str) -> tuple[bool, str | None]:
    try:
        remote = choice.later_off_the_host(store)
        fetched = remote.fetch(store, folder) if remote else None
    except (StatedbError, OSError) as error:
        return False, f"The copies off the host may have more, but could not be used. {explain(error)}"
    if remote and fetched:
        path = fetched["path"]
        request.found.insert(0, path)
        if request.database:
            request.backups.insert(0, path)
        request.labels[path] = str(remote)
        request.origins[path] = Origin(highest_id=0, has_search=False, is_spare=False)
        request.notes.append(f"It drew on {remote} ({choice.off_the_host(fetched['moment'])}).")
    return bool(fetched), None


def take_over(store: Store) -> None:
    """Clean up the incidents of earlier runs that never reached the stop step."""
    Journal.sweep(store)
    for earlier in Journal.all(store):
        if earlier.state != END:
            if earlier.state != PREPARED and not earlier.data.get("unsaved_views"):
                earlier.discard()  # its capture may be half made
            else:
                message = f"A later run by {locking.operator()} took over."
                _end(earlier, outcome=ABANDONED, message=message, code="other_run")


def _give_up(journal: Journal, result: Result) -> Result:
    """Delete the incident, unless it holds the only copy of a deleted file."""
    if journal.data.get("unsaved_views"):
        _end(journal, outcome=REFUSED, message=result["msg"], code=result["code"])
    else:
        journal.discard()
    if os.path.dirname(journal.folder) != journal.store.incident_folders[0]:
        moving.move_out(journal.store.main, is_locked=True, only=INCIDENTS)
    return result


def _end(journal: Journal, /, **facts: typing.Unpack[JournalFields]) -> None:
    """End the incident and keep its capture as an older copy, unless another incident has an identical one."""
    journal.discard_work()
    journal.step(END, **facts)
    others = [each.path(CAPTURE) for each in Journal.all(journal.store) if each.id != journal.id]
    with journal.store.account.acting():
        repeated = captures.is_repeated(journal.path(CAPTURE), os.path.basename(journal.store.path), others)
    if repeated:
        journal.record(unsaved_views=False)
        journal.discard(CAPTURE)
