"""An upgrade in two calls, as a recovery has: the first pins a point while Hermes runs, the second does the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from ...errors import NotBegun, StatedbError, explain, reason_of
from ...hermes.services import is_in_use
from ...hermes.store import Store
from ...host import files
from ...process import detach
from .. import plan, prepare
from ..cutover import run as cutover
from ..formats import JournalFields, UpgradeFacts
from ..journal import END, PREPARED, Journal
from ..outcome import INTERRUPTED, READY, RECOVERED, REFUSED
from . import commands, comparing, home, pins, planning, telling
from .home import UpgradeIncident
from .planning import UpgradePlan
from .sequence import UpgradeRun
from .settings import UpgradeSettings
from .telling import UpgradeResult

# What a run that takes up an earlier upgrade has to know of it.
_HANDED_ON = ("origin", "pin", "python", "before", "after", "pruning", "has_failed", "follows_another")


def predict(store: Store, settings: UpgradeSettings) -> UpgradeResult:
    def work(root: Store) -> UpgradeResult:
        planning.require_no_other_run(root)
        if unfinished := home.cut_off(root) or _cut_off_early(root):
            _require_resumable(unfinished, settings)
            return telling.unfinished(unfinished)
        return telling.predicted(root, planning.make(root, settings), settings)

    result = _answer(store, settings, work)
    ended = [each for each in home.leads(home.root_of(store)) if each.state == END and "services" in each.data]
    return {**result, "latest": [telling.of(UpgradeIncident(each), changed=False) for each in ended[-1:]]}


def begin(store: Store, settings: UpgradeSettings) -> UpgradeResult:
    """An upgrade that was cut off is ready as it is, and the second call finishes it."""

    def work(root: Store) -> UpgradeResult:
        planning.require_no_other_run(root)
        if unfinished := home.cut_off(root):
            _require_resumable(unfinished, settings)
            return telling.unfinished(unfinished)
        if _cut_off_early(root):
            for main in home.profiles(root):
                resumed = cutover.resume(main, settings.recovery)
                if resumed and resumed["outcome"] not in (INTERRUPTED, RECOVERED):
                    raise StatedbError(resumed["msg"], code=resumed["code"] or "start_failed")
        planned = planning.make(root, settings)
        with home.locked(root, settings.recovery.operator):
            return {**telling.of(_pin(root, planned, settings), changed=True), "services": planned.running.names}

    return _answer(store, settings, work)


def conclude(store: Store, name: str, settings: UpgradeSettings, withdrawal: str | None = None) -> UpgradeResult:
    """The work runs detached, so that a dropped connection cannot leave Hermes stopped."""

    def work(root: Store) -> UpgradeResult:
        with home.locked(root, settings.recovery.operator):
            incident, cause = _named(root, name), None
            steps = len(incident.lead.data["steps"])
            if incident.lead.state == PREPARED or incident.lead.needs_its_own_run:
                cause = _carry_out(incident, settings, withdrawal)
            _named(root, name).put_away()
            ended = _named(root, name)
            if ended.lead.state == PREPARED:
                raise NotBegun(
                    f"{cause or ''} Nothing was stopped.".lstrip(), code=cause.code if cause else "process_died"
                )
            has_worked = len(ended.lead.data["steps"]) > steps and ended.lead.data["outcome"] != REFUSED
            return telling.of(ended, changed=has_worked, cause=cause)

    return _answer(store, settings, work)


def steps_taken(store: Store, name: str) -> int:
    return len(_named(home.root_of(store), name).lead.data["steps"])


def has_gone_on(store: Store, name: str, steps: int) -> bool:
    """Whether the second call has taken a step that is more than a refusal."""
    lead = _named(home.root_of(store), name).lead
    return len(lead.data["steps"]) > steps and lead.data.get("outcome") != REFUSED


def _answer(store: Store, settings: UpgradeSettings, work: Callable[[Store], UpgradeResult]) -> UpgradeResult:
    settings.require_a_command()
    root = home.root_of(store)
    try:
        return work(root)
    except (StatedbError, OSError) as error:
        return telling.turned_away(root, explain(error))


def _named(root: Store, name: str) -> UpgradeIncident:
    for each in (each for each in home.leads(root) if each.id == name):
        return UpgradeIncident(each)
    cause = f"{root.folder} has no upgrade {name!r}; a later run may have replaced it."
    raise NotBegun(f"{cause} Run this again.", code="no_such_incident")


def _cut_off_early(root: Store) -> Journal | None:
    """Before a command has run, an upgrade is finished as any operation is: Hermes is started again."""
    journals = (each for main in home.profiles(root) for each in Journal.of_profile(main))
    return next((each for each in journals if each.kind.changes_hermes and each.interrupted), None)


def _require_resumable(journal: Journal, settings: UpgradeSettings) -> None:
    plan.require_startable(journal.store, settings.recovery, [journal.data.get("services", {})])
    if journal.needs_its_own_run and journal.kind.goes_back and not settings.go_back:
        raise plan.unfinished_upgrade(journal)


def _carry_out(incident: UpgradeIncident, settings: UpgradeSettings, withdrawal: str | None) -> StatedbError | None:
    each_running = None
    if incident.lead.needs_its_own_run:
        if withdrawal:
            raise StatedbError(f"{withdrawal} The interrupted upgrade is still not finished.", code="withdrawn")
        _require_resumable(incident.lead, settings)
        commands.await_earlier(incident, settings.upgrade_timeout)
        if settings.go_back and not (incident.lead.kind.goes_back or incident.facts.get("failure")):
            failure = "It was interrupted, and you chose to go back."
            incident.note(failure=failure, code="process_died", failed_at=incident.lead.state, has_failed=True)
    else:
        try:
            if withdrawal:
                raise StatedbError(withdrawal, code="withdrawn")
            each_running = planning.require_stoppable([each.store for each in incident.journals], settings.recovery)
        except StatedbError as refusal:
            incident.end(outcome=REFUSED, message=str(refusal), **reason_of(refusal))
            pins.keep_only(incident.profiles, home.needed_pins(incident.root))
            return None
    cause = detach.run(partial(UpgradeRun(incident, settings).carry_out, each_running))
    if _cut_off_early(incident.root) and not home.cut_off(incident.root):
        for main in incident.profiles:
            cutover.finish_interrupted(main, settings.recovery, cause)
    return cause


def _pin(root: Store, planned: UpgradePlan, settings: UpgradeSettings) -> UpgradeIncident:
    stores, journals = list({each.path: each for each in (root, *planned.databases)}.values()), list[Journal]()
    profiles, own = home.profiles(root), settings.recovery
    try:
        for each in stores:
            prepare.take_over(each)
            with each.account.acting():
                old_file = files.identity(each.path)
            given = JournalFields(verdict=planned.verdict, operation=planned.operation, old_file=old_file)
            given.update({"operator": own.operator, "run": own.run})
            journals.append(Journal.begin(each, **given))
        facts = _facts(journals[0], planned)
        if not planned.takes_up:
            pins.keep_only(profiles, home.needed_pins(root))
            facts["notes"] += [f"Not pinned: {each}" for each in pins.pin_files(profiles, facts["pin"])]
            pins.pin(planned.databases, facts["pin"])
        elif planned.takes_up.data["upgrade"].get("is_left_stopped") and not any(map(is_in_use, stores)):
            _hand_on_the_services(planned.takes_up, journals, facts)
        journals[0].data["upgrade"] = facts
        for journal in reversed(journals):
            journal.step(PREPARED, outcome=READY, message=telling.ready(facts))
    except (StatedbError, OSError):
        for journal in journals:
            journal.discard()
        pins.keep_only(profiles, home.needed_pins(root))
        raise
    return UpgradeIncident(journals[0])


def _facts(lead: Journal, planned: UpgradePlan) -> UpgradeFacts:
    root, mains = lead.store, [each for each in planned.databases if each.has_sessions]
    facts = UpgradeFacts(has_store=any(each.path == root.path for each in mains), commands=[], notes=[])
    facts["in_use"] = [each.folder for each in mains if is_in_use(each)]
    if planned.takes_up:
        earlier = copy.deepcopy(planned.takes_up.data["upgrade"])
        names = (*_HANDED_ON, "changed_files") if lead.kind.goes_back else _HANDED_ON
        return cast(UpgradeFacts, {**{name: value for name, value in earlier.items() if name in names}, **facts})
    assert planned.hermes
    return {
        **facts,
        "origin": lead.id,
        "pin": pins.label_for(lead.id),
        "python": planned.hermes.python,
        "before": planned.hermes.release,
        "pruning": [each.folder for each in mains if _prunes(each)],
        "has_failed": False,
        "follows_another": bool(home.standing(root)),
    }


def _prunes(main: Store) -> bool:
    with suppress(StatedbError):
        return main.runtime.call(comparing.is_set_to_prune, main.folder)
    return False


def _hand_on_the_services(earlier: Journal, journals: list[Journal], facts: UpgradeFacts) -> None:
    """The run that failed has left them stopped, so only its journals know them."""
    known = {each.store.path: each.data.get("services", {}) for each in UpgradeIncident(earlier).journals}
    for each in journals:
        each.data["services"] = known.get(each.store.path) or {**known[earlier.store.path], "has_gateway": False}
    facts["in_use"] = earlier.data["upgrade"]["in_use"]
