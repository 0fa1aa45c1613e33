"""Puts a home's databases and files back while Hermes is stopped. Each is an ordinary incident, which keeps the files
that it replaces."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

from ... import progress
from ...catalog import choice
from ...catalog.points import points
from ...errors import StatedbError, explain
from ...findings import UNKNOWN
from ...hermes import config_file, own_files
from ...hermes.services import Services
from ...hermes.store import Store
from ...host import files
from ...salvage.formats import Report
from ...text import first_of
from .. import build, captures, consent, outcome
from ..cutover.downtime import Downtime
from ..cutover.store_run import StoreRun
from ..files import run as restoring
from ..journal import CAPTURE, END, WORK, Journal
from ..operations.request import GO_BACK, RESTORE, UNDO_UPGRADE, BuildRequest, NothingToDo
from ..settings import ANY_LOSS, Settings
from . import comparing, pins
from .home import UpgradeIncident

_LISTED = 10


def rehearse(store: Store, label: str, settings: Settings) -> None:
    """Raises what would call the work off once the downgrade command has run."""
    request = _request(store, GO_BACK, choice.choose(store, label).source, label)
    with store.scratch() as scratch:
        state = captures.keep(store, scratch, GO_BACK)
        try:
            report = store.runtime.call(build.rehearse, store.path, state, request)
        except StatedbError as error:
            if error.code != NothingToDo.code:
                raise
        else:
            _require_consent(report, dataclasses.replace(settings, operation=GO_BACK))


def databases(incident: UpgradeIncident, stores: Sequence[Store], downtime: Downtime, settings: Settings) -> None:
    """After a failure the copy from the stop is used, which has what Hermes wrote after the pin was taken."""
    label, has_failed = incident.facts["pin"], incident.facts["has_failed"]
    at_the_stop = incident.captures() if has_failed else {}
    # Whatever cannot be read of a failed upgrade's file must not keep the old one from coming back.
    own = dataclasses.replace(
        settings, operation=UNDO_UPGRADE if has_failed else GO_BACK, run=incident.lead.data["run"]
    )
    own.accept_loss = ANY_LOSS if has_failed else 0
    for store in stores:
        source = at_the_stop.get(store.path)
        if _is_back(store, own) or (source and _is_untouched(store, source)):
            continue
        if source or pins.has(store, label):
            progress.report(f"putting {store.name} back")
            _install(store, source or choice.choose(store, label).source, label, downtime, own)


def own_files_of(incident: UpgradeIncident, main: Store, settings: Settings) -> list[str]:
    """Undoes what the upgrade did to the files, and keeps what Hermes and its users have written. Returns notes."""
    facts = incident.facts
    with pins.files_at(main, facts["pin"]) as pinned:
        if not pinned:
            return []
        now, lacks_jobs = comparing.changed_files(main, pinned), bool(comparing.gone_jobs(main, pinned))
        has_newer_settings = comparing.has_newer_settings(main, pinned)
    by_the_upgrade = facts.get("changed_files", {}).get(main.folder, now)

    def goes_back(name: str) -> bool:
        if now[name] and own_files.is_credential(name):
            return False  # a token that was renewed has made the old one useless
        if name == config_file.CONFIG and (has_newer_settings or facts["has_failed"]):
            return True
        if facts["has_failed"] and (not now[name] or (name == own_files.CRON_JOBS and lacks_jobs)):
            return True
        return name in by_the_upgrade and by_the_upgrade[name] == now[name]

    names, notes = sorted(filter(goes_back, now)), []
    if names:
        own = dataclasses.replace(settings, operation=RESTORE, restore_from=facts["pin"], files=names)
        own.run = incident.lead.data["run"]
        result = restoring.carry_out(main.files, own, is_a_step=True)
        if not outcome.succeeded(result):
            raise StatedbError(result["msg"], code=result["code"] or "cannot_roll_back")
        notes += result["summary"]
    if staying := sorted(now.keys() & by_the_upgrade.keys() - set(names)):
        listed = ", ".join(first_of(staying, _LISTED))
        notes.append(f"These files of {main.folder} were written after the upgrade began, and stay: {listed}.")
    return notes


def _request(store: Store, operation: str, source: str, label: str) -> BuildRequest:
    database, home = ("", store.folder) if store.has_sessions else (store.name, "")
    return BuildRequest(operation, database=database, named=[source], labels={source: label}, home=home)


def _require_consent(report: Report | None, settings: Settings) -> None:
    if refusal := consent.objection(report, consent.of(settings)):
        raise StatedbError(refusal.cause, code="cannot_roll_back")


def _is_untouched(store: Store, copy: str) -> bool:
    def content(path: str) -> list[str | None]:
        return [files.sha256(each) if files.size(each) else None for each in (path, f"{path}-wal", f"{path}-journal")]

    with store.account.acting():
        return content(store.path) == content(copy)


def _is_back(store: Store, settings: Settings) -> bool:
    """Ends what a run that was killed has left of this."""
    ours = [each for each in Journal.all(store) if each.data.get("run") == settings.run and each.kind.from_a_copy]
    for journal in (each for each in ours if each.state != END):
        StoreRun(journal, Services(store, settings.controls), settings).end_while_stopped()
    return any(each.data.get("installed") for each in ours) and Journal.has_installed(store)


def _install(store: Store, source: str, label: str, downtime: Downtime, settings: Settings) -> None:
    with store.account.acting():
        files.make_folder(os.path.dirname(store.path))
        old_file = files.identity(store.path)
    request = _request(store, settings.operation, source, label)
    journal = Journal.begin(
        store,
        position=points(store, trusting=True).next_position(),
        verdict=UNKNOWN,
        operation=settings.operation,
        operator=settings.operator,
        run=settings.run,
        old_file=old_file,
    )
    one = StoreRun(journal, Services(store, settings.controls), settings)
    try:
        journal.record(**vars(request))
        state = captures.keep(store, journal.place(CAPTURE), settings.operation)
        journal.place(WORK)
        _require_consent(store.runtime.call(build.build, store.path, [state], [], journal.folder, request), settings)
        one.install(downtime)
    except (StatedbError, OSError) as error:
        one.cause = explain(error)
    one.end_while_stopped()
    if one.cause and one.cause.code != NothingToDo.code:
        raise StatedbError(f"{store.path} could not be put back. {one.cause.cause}", code=one.cause.code)
