"""A recovery that nobody attends. It goes ahead only if there is nothing to decide, and otherwise says why not."""

from __future__ import annotations

import time
from typing import NamedTuple

from ... import dates
from ...alerts.message import CRITICAL, NOTICE, OK, WARNING
from ...diagnosis import telling
from ...errors import Busy, StatedbError, explain
from ...findings import NOT_WRITABLE, WIPED
from ...hermes import runtime, service_discovery
from ...host import holders
from ...next_step import step, words
from ...quantities import duration_text
from ...recovery import locking, outcome, plan, prepare, stakes
from ...recovery.cutover import run
from ...recovery.journal import PREPARED, Journal
from ...recovery.outcome import Result
from ...recovery.planned import Plan
from ...recovery.settings import Settings
from ...text import first_of
from .. import explaining, notify, problems  # noqa: F401 (the zipapp needs what is imported late)
from ..config import DAY
from ..formats import Healing
from ..problems import Sign
from ..profiles import Profile
from . import copy_jobs

_LONGEST_HOLD = 900
_PAUSE, _LARGE_PAUSE = 900, 3600
# The operator's own tasks run between the preparation and the stop, and can take long.
_OPERATORS_TIME = 3600
_CAUSES = (
    "A fault that comes back has a cause outside the store. Look for a failing or full disk, a backup or clean-up "
    "script that copies or deletes state.db-wal, a network or shared filesystem, and a second Hermes on the same home."
)


class _Obstacle(NamedTuple):
    """Why a fault needs a person."""

    cause: str
    with_steps: str = ""  # for alerts, if there are any
    hints: tuple[str, ...] = ()


def finish(profile: Profile) -> None:
    """Start Hermes again after a healing that was cut off, and remove what that left."""
    store = profile.store
    if result := run.resume(store, _settings(profile)):
        _tell(profile, result, Healing())
    _give_way(profile)
    with locking.as_operator(store, locking.WATCHDOGS):
        prepare.take_over(store)


def consider(profile: Profile, subject: list[str]) -> None:
    """Probe the store in full, and heal it if that is allowed. The problem's alert waits meanwhile."""
    _give_way(profile)
    if _still_waits(profile):
        return
    with profile.edit() as (_, found):
        if found.of_store:
            found.of_store.setdefault("healing", {}).setdefault("held_until", time.time() + _LONGEST_HOLD)
    pause = _LARGE_PAUSE if copy_jobs.is_large(profile) else _PAUSE
    known = Healing(held_until=0, looked_at=subject, again_at=time.time() + pause)
    try:
        with locking.as_job(profile.store):
            result = _prepare(profile, known)
        if result:
            _tell(profile, _commit(profile, result), known)
    except (StatedbError, OSError) as error:
        _leave(known, "It was not healed:", _Obstacle(explain(error).cause, str(explain(error))))
    finally:
        _release(profile, known)


def _settings(profile: Profile) -> Settings:
    return Settings(profile.config.controls, unattended=True)


def _leave(known: Healing, opening: str, obstacle: _Obstacle, *forecast: str) -> None:
    known["remarks"] = [f"{opening} {obstacle.with_steps or obstacle.cause}", *forecast, *obstacle.hints]
    known["on_host"] = [f"{opening} {obstacle.cause}", *forecast]


def _in_result(result: Result) -> _Obstacle:
    return _Obstacle(result.get("cause", f"It ended as {result['outcome']}."), result["msg"])


def _give_way(profile: Profile) -> None:
    """Raises if an operator has begun something and may be about to go on with it."""
    for journal in (each for each in Journal.of_profile(profile.store) if not each.data.get("unattended")):
        if journal.state == PREPARED and time.time() - journal.ended_at < _OPERATORS_TIME:
            raise locking.OperatorAtWork(f"prepared by {journal.data.get('operator')}")


def _still_waits(profile: Profile) -> bool:
    """Whether the holder that stood in the way last time still does. That is far cheaper than a probe."""
    problem, store, settings = profile.recall()[1].of_store, profile.store, _settings(profile)
    if not (problem and problem.get("healing", {}).get("waits_for_holders")):
        return False
    scan = holders.scan(store.path)
    return bool(plan.stop_refusals(service_discovery.running(store, settings.controls, scan), scan, settings))


def _prepare(profile: Profile, known: Healing) -> Result | None:
    """Returns the incident if it is ready to be installed. Otherwise `known` gets the reason, if there is a fault."""
    store, settings, limit = profile.store, _settings(profile), profile.config.healing.heal_every
    planned = plan.make(store, settings)
    if planned["action"] == "none":
        return None
    if obstacle := _obstacle(profile, planned, known):
        _leave(known, "It was not healed:", obstacle, _forecast(profile, planned))
        return None
    # Record the attempt first, so that one that ends in a crash counts too.
    with profile.edit() as (notes, _):
        notes["heal_tried_at"] = time.time()
    known["again_at"] = time.time() + (limit or DAY)
    evidence = [*first_of([each["message"] for each in planned["findings"]], 4), "It goes on only if nothing is lost."]
    profile.send_notice(Sign(WARNING, f"{profile.title} has a fault, and its healing begins", evidence))
    notify.send_alerts(profile.config)
    result = prepare.unattended(store, settings, planned)
    if result["outcome"] == outcome.READY:
        return result
    if result["outcome"] != outcome.HEALTHY:
        _leave(known, "It was not healed.", _in_result(result))
    return None


def _obstacle(profile: Profile, planned: Plan, known: Healing) -> _Obstacle | None:
    store, limit, found = profile.store, profile.config.healing.heal_every, plan.faults(planned)
    if any(each.interrupted for each in Journal.all(store)):
        return _Obstacle("A recovery was interrupted, and has to be finished first.")
    if WIPED in found:
        known["again_at"] = time.time() + DAY
        return _Obstacle("A wipe may be meant, so only a person can undo it.")
    if NOT_WRITABLE in found:
        return _Obstacle("The owner or the mode may have been changed on purpose.")
    # The journals still know of an attempt if the jobs have lost their memory.
    begun = (each.began(each.data["steps"][0]["step"]) for each in Journal.all(store) if each.data.get("unattended"))
    tried_at = profile.recall()[0].get("heal_tried_at") or max(begun, default=0)
    if abs(time.time() - tried_at) < limit:
        known["again_at"] = tried_at + limit
        tried = f"A healing was already tried at {dates.text_of(tried_at)}"
        rule = step("{}, and {heal_every} allows one attempt in {}.", tried, duration_text(limit))
        hints = (f"{each['message'][0].upper()}{each['message'][1:]}." for each in planned["advisories"])
        return _Obstacle(words([rule], profile.config.for_command()), words([rule]), (*hints, _CAUSES))
    if refusal := planned["reason"]:
        if set(planned["refusal_codes"]) <= {"foreign_holder", "hermes_repairing"}:
            known.update({"again_at": 0, "waits_for_holders": True})
        return _Obstacle(refusal["cause"], " ".join(planned["refusals"]))
    return None if store.runtime.is_hermes else _Obstacle(f"{runtime.NOT_HERMES}.")


def _forecast(profile: Profile, planned: Plan) -> str:
    try:
        report = prepare.rehearse(profile.store, _settings(profile), planned)
    except (StatedbError, OSError) as error:
        return f"What a recovery would lose is not known: {explain(error).cause}"
    return (report and stakes.beyond_lossless(report)) or "A recovery would lose nothing."


def _commit(profile: Profile, prepared: Result) -> Result:
    try:
        return run.commit([(profile.store, prepared["incident"])], _settings(profile))[0]
    except Busy:
        if locking.is_taken(profile.store):
            raise locking.OperatorAtWork(locking.owner(profile.store)) from None
        raise


def _tell(profile: Profile, result: Result, known: Healing) -> None:
    if result["outcome"] == outcome.RECOVERED:
        with profile.edit() as (notes, found):
            notes["mended_at"] = time.time()
            if profile.store.has_sessions:
                notes["has_old_log_lines"] = True
            if found.of_store:
                found.of_store["signs"] = {}
        # A long alert is cut at its end, so the details come last.
        headline, *details = _in_short(result)
        details.sort(key=lambda line: not line.startswith(("Lost:", "Downtime:")))
        evidence = [headline, *details[:2], *_cause(result), *_way_back(profile, result), *details[2:]]
        profile.send_notice(Sign(OK, f"{profile.title} was healed", evidence))
    elif result["outcome"] in (outcome.REFUSED, outcome.ABANDONED):
        _leave(known, "It was not healed.", _in_result(result))
    else:
        _leave(known, "Its healing did not succeed.", _in_result(result))
        remedy, of_what = profile.config.remedy("recover"), f" of {profile.database}" if profile.database else ""
        headline, *details = _in_short(result)
        evidence = [headline, *_cause(result), *details]
        profile.send_notice(Sign(CRITICAL, f"the healing{of_what} did not succeed", evidence, remedy))
    notify.send_alerts(profile.config)


def _in_short(result: Result) -> list[str]:
    return [line for line in result["summary"] if line not in result.get("why", ())]


def _cause(result: Result) -> list[str]:
    return [telling.one_line(result["diagnosis"])] if "diagnosis" in result else []


def _way_back(profile: Profile, result: Result) -> list[str]:
    if not Journal.named(profile.store, result["incident"]).data.get("installed"):
        return []
    back = profile.remedy("rollback", files=[profile.database]) if profile.database else profile.remedy("rollback")
    return [f"To put the old file back, run: {back.command}"]


def _release(profile: Profile, known: Healing) -> None:
    """Let the alert go out with the remarks. If it has gone already, new remarks follow it as a notice."""
    with profile.config.memory.edit() as state:
        _, found = profile.within(state)
        problem = found.of_store
        if not problem:
            return
        before, problem["healing"] = problem.get("healing", {}).get("remarks", []), known
        if "told" in problem and known.get("remarks", [])[:1] not in ([], before[:1]):
            config, key = profile.config, found.key
            _, sign = problems.summary(problem, lambda _: config.at_workstation())
            problems.post(state["outbox"], config, NOTICE, key, profile.name, sign, problem["since"])
