"""The command that explains a damaged store, or else the last incident. It writes nothing that stays."""

from __future__ import annotations

import argparse
from typing import TypedDict

from .. import dates, findings
from ..catalog import checks
from ..catalog.past import doubts
from ..catalog.points import points
from ..diagnosis import telling
from ..diagnosis.formats import Cause
from ..findings import HEALTHY, UNKNOWN, Finding
from ..health import probe
from ..health.result import Probe
from ..hermes.store import Store
from ..recovery import causes, store_probe
from ..recovery.journal import Journal
from ..salvage.request import SalvageRequest
from . import copies, probing
from .host_info import profile
from .terminal import ERROR, Answer


class PastIncident(TypedDict):
    id: str
    at: float
    outcome: str | None
    folder: str


class Explained(TypedDict):
    path: str
    verdict: str  # of the database as it is now
    findings: list[Finding]
    incident: PastIncident | None  # set if the cause is that of an incident, and not of present damage
    cause: Cause | None
    why: list[str]


def why(arguments: argparse.Namespace) -> Answer:
    store = copies.store_of(arguments)
    store = store.given(store.wanted._replace(offsite=None))  # nothing here is worth the wait for a repository
    store_probe.require_a_store(store)
    seen, is_whole = store_probe.examine(store, probe.FULL, dry_run=True), profile.is_whole(store, arguments.path)
    answers = [_of_now(store, seen["findings"], seen)]
    if is_whole:
        others = profile.others(store, profile.watched(store, config=arguments.config), probe.FULL, dry_run=True)
        faulty = (each for each in others if each["findings"])
        answers += [_of_now(store.database(each["database"]), each["findings"]) for each in faulty]
    lines = [line for each in answers for line in _lines(each)]
    if not any(each["cause"] for each in answers):
        past = _of_the_past(Journal.of_profile(store) if is_whole else Journal.all(store), answers)
        lines += _lines_of_the_past(past) if past else [_no_answer(answers)]
        answers = [past, *(each for each in answers if each["path"] != past["path"])] if past else answers
        lines += _altered(store)
    first, *rest = sorted(answers, key=lambda each: not each["cause"])
    is_open = not (first["cause"] and not first["incident"]) and any(each["verdict"] == UNKNOWN for each in answers)
    return ERROR if is_open else 0, {**first, "others": rest}, lines


def explain(request: SalvageRequest) -> None:
    """Gives a salvage the cause of its first source's damage, for its report."""
    if cause := causes.of_source(request.store, request.named[0]):
        request.options = request.options._replace(explanation={"cause": cause, "why": telling.lines(cause)})


def _of_now(store: Store, found: list[Finding], probed: Probe | None = None) -> Explained:
    cause = causes.of_store(store, found, probed)
    return Explained(
        path=store.path,
        verdict=findings.verdict(found),
        findings=found,
        incident=None,
        cause=cause,
        why=telling.lines(cause) if cause else [],
    )


def _of_the_past(journals: list[Journal], now: list[Explained]) -> Explained | None:
    """An operation on a sound store, such as a compaction, is no incident here."""
    for journal in reversed(journals):
        if cause := causes.of_incident(journal):
            state = next((each for each in now if each["path"] == journal.store.path), None)
            began, ending = journal.began(journal.data["steps"][0]["step"]), journal.data.get("outcome")
            incident = PastIncident(id=journal.id, at=began, outcome=ending, folder=journal.folder)
            state = state or _of_now(journal.store, [])
            return {**state, "incident": incident, "cause": cause, "why": telling.lines(cause)}
    return None


def _lines(answer: Explained) -> list[str]:
    details = answer["why"] or [f"{each['verdict']}: {each['message']}" for each in answer["findings"]]
    headline = f"{answer['verdict']}: {answer['path']}"
    return [headline, *(f"  {line}" for line in details), *probing.remedy(answer["verdict"])]


def _lines_of_the_past(answer: Explained) -> list[str]:
    incident = answer["incident"]
    assert incident
    ending = (incident["outcome"] or "unfinished").replace("_", " ")
    headline = f"Last incident: {dates.text_of(incident['at'])}, {answer['path']} ({ending})"
    return [headline, *(f"  {line}" for line in answer["why"]), f"  Its files: {incident['folder']}"]


def _altered(store: Store) -> list[str]:
    """Only the increments see a change to text that no index has."""
    changed = checks.still_in(store, checks.altered(points(store, trusting=True)))
    return [f"Note: {doubts.in_words(each)}" for each in changed]


def _no_answer(answers: list[Explained]) -> str:
    if all(each["verdict"] == HEALTHY for each in answers):
        return "  No damage was found, and no incident is on record, so there is nothing to explain."
    return "  No damage was found that could be explained, and no incident is on record."
