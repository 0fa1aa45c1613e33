"""The offsite job. It sends a whole home, so it counts as a job of the first profile only."""

from __future__ import annotations

import time

from ...alerts.message import WARNING
from ...backups.offsite import send, upkeep
from ...catalog.offsite import place
from ...errors import Busy, StatedbError, explain
from ...host import files, restic
from ...quantities import duration_text
from ...text import first_of
from ..config import OFFSITE
from ..problems import MAINTENANCE, SNAPSHOTS, Problems, Sign
from ..profiles import Outcome, Profile

_NAMES_SHOWN = 10


def run(profiles: list[Profile], *, by_hand: bool) -> dict[str, Outcome]:
    first, config = profiles[0], profiles[0].config
    if _is_gone(first):
        return {OFFSITE: {"skipped": True}}
    stores = {place.key_for(each.name): each.store for each in profiles}
    every = 0 if by_hand else max(config.sending.offsite_home_every, config.schedule.every.get(OFFSITE, 0))
    try:
        result = send.send(
            place.home_of(first.store),
            stores,
            config.sending.offsite_exclude,
            every=every,
            ignored=config.checks.ignored,
        )
    except (StatedbError, OSError) as error:
        if isinstance(error, Busy) and error.code == "other_run":
            return {OFFSITE: {"skipped": True}}  # an operator is sending
        if isinstance(error, restic.Full):
            _why_maintenance_is_due(first, at_once=True)
        failure = explain(error)
        return {OFFSITE: {"error": f"{_age(first)} {failure.cause}", "steps": list(failure.steps)}}
    _tell_once(first, result)
    due = _why_maintenance_is_due(first, at_once=by_hand)
    with first.edit() as (_, found):
        found.note(SNAPSHOTS, OFFSITE, judge(first))
        sign = Sign(WARNING, "maintenance is due for the copies off the host", [due], config.remedy("maintenance"))
        found.note(SNAPSHOTS, MAINTENANCE, sign if due else None)
    if result["problems"]:
        return {OFFSITE: {"error": f"The copy off the host is not complete. {' '.join(result['problems'])}"}}
    return {OFFSITE: {"skipped": True}} if result["waiting"] else {}


def _tell_once(first: Profile, result: send.Uploaded) -> None:
    remedy, told = first.config.remedy("backup"), first.recall()[0].get("left_out", [])
    if new := [each for each in result["left_out"] if each not in told]:
        sign = Sign(WARNING, "the copy off the host leaves something out", first_of(new, _NAMES_SHOWN), remedy)
        first.send_notice(sign, SNAPSHOTS)
    for warning in result["warnings"]:
        first.send_notice(Sign(WARNING, "another home has this one's name", [warning], remedy), SNAPSHOTS)
    with first.edit() as (notes, _):
        notes["left_out"] = [*told, *new]


def _why_maintenance_is_due(first: Profile, *, at_once: bool) -> str:
    """It removes what it may first. A failure in that is not a failure to send."""
    home = place.home_of(first.store)
    try:
        upkeep.run(home, first.config.sending.offsite_keep, at_once=at_once)
    except (StatedbError, OSError) as error:
        upkeep.note(home, f"Old copies could not be removed. {explain(error)}")
    return upkeep.why_due(home) or ""


def judge(first: Profile, since: float = 0) -> Sign | None:
    """`since` is when the host last woke up."""
    config, sent = first.config, place.last_sent(first.store)
    remedy, limit = config.remedy("backup"), config.sending.offsite_max_age
    if _is_gone(first) and not first.recall()[1].seen(SNAPSHOTS, OFFSITE):
        return None
    if time.time() - max(since, sent["at"] if sent else config.written_at) > limit:
        return Sign(WARNING, "the newest copy off the host is old", [_age(first)], remedy)
    if (
        sent
        and sent["waiting"]
        and time.time() - max(since, sent["waiting_since"]) > limit
        and not _is_explained(first)
    ):
        evidence = [f"{key} has no good snapshot to send." for key in sent["waiting"]]
        return Sign(WARNING, "a store has no copy off the host", evidence, remedy)
    return None


def _is_gone(first: Profile) -> bool:
    """Whether the home has been deleted, which is the watch job's alert."""
    with first.store.account.acting():
        return not files.may_exist(first.config.home) and bool(first.recall()[0].get("had_store"))


def _is_explained(first: Profile) -> bool:
    """Whether each store that has nothing to send has an alert of its own, and no other has gone out."""
    state, sent = first.config.memory.read(), place.last_sent(first.store)
    faulty = {place.key_for(name) for name in state["profiles"] if Problems(state, name).is_critical}
    return bool(sent and set(sent["waiting"]) <= faulty and not Problems(state, first.name).seen(SNAPSHOTS, OFFSITE))


def _age(first: Profile) -> str:
    sent = place.last_sent(first.store)
    if not sent:
        return "No copy off the host is known."
    return f"The newest copy off the host is {duration_text(max(0, time.time() - sent['at']))} old."
