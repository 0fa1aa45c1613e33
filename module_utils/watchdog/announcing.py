"""Decides which problems are worth an alert just now. One accident is one alert, and one all-clear."""

from __future__ import annotations

import time

from .. import findings
from ..alerts.message import ALERT, ALL_CLEAR, OK, REMINDER, SEVERITIES
from ..health.services import GATEWAY
from ..hermes import databases
from ..hermes.signatures import OF_ANY_CAUSE
from ..host import locks
from ..quantities import duration_text
from ..text import first_of
from . import accidents
from .accidents import Facet
from .config import DAY, HEAL, HEALTH, WATCH, Config
from .formats import Problem, State
from .problems import (
    ADVISORY,
    DATABASE,
    DISK,
    JOBS,
    LINES_KEPT,
    LOGS,
    SNAPSHOTS,
    STORE,
    Sign,
    post,
    summary,
    told_faults,
)

# How long an alert waits for the heal job to take it up, or for the watch job to see the rest of the accident.
_HEAD_START = 150
# These change what the operator has to do, so they are news whoever has seen them.
_GRAVE = {findings.WIPED, findings.STALE_HANDLES}
_OVER = {
    STORE: "the store passes a full check",
    DATABASE: "the database passes its check, or is gone",
    SNAPSHOTS: "the snapshots are in order",
    DISK: "there is room on the disk",
    JOBS: "the jobs are running",
    ADVISORY: "the warning no longer applies",
}


def announce(state: State, config: Config) -> None:
    """Queue an alert for each problem that is new, worse, due a reminder or over. A new critical fault is worse."""
    problems = state["problems"]
    _drop_the_acknowledged(problems, config)
    leads = accidents.leads(problems)
    for key, problem in list(problems.items()):
        if not problem["signs"]:
            _end(state, config, key)
        elif key in leads:
            continue
        elif "told" in problem or not (_lingers(key, problem, config) or _is_held(key, problem, config)):
            _tell(state, config, key, {each: problems[each] for each, lead in leads.items() if lead == key})
    for key, lead in leads.items():
        _follow(key, problems[key], problems[lead])


def _drop_the_acknowledged(problems: dict[str, Problem], config: Config) -> None:
    """They get no all-clear, since they are not over."""
    for key, problem in list(problems.items()):
        for name in list(problem["signs"]) if problem["topic"] == ADVISORY else ():
            if name.rpartition("/")[2] in config.checks.acknowledged:
                del problem["signs"][name]
                if not problem["signs"]:
                    del problems[key]


def _end(state: State, config: Config, key: str) -> None:
    problem = state["problems"].pop(key)
    if told := problem.get("told"):
        lasted = f"It was: {told['headline']}. It lasted {duration_text(max(0, time.time() - problem['since']))}."
        over = Sign(OK, _OVER[problem["topic"]], [lasted])
        post(state["outbox"], config, ALL_CLEAR, key, told["profile"], over, problem["since"])


def _follow(key: str, problem: Problem, lead: Problem) -> None:
    """A warning that has turned into something worse ends with that one's all-clear."""
    problem["explained"] = {"signs": _marks(key, problem)}
    if "told" in lead and (problem["topic"] == ADVISORY or accidents.severity(problem) < accidents.severity(lead)):
        problem.pop("told", None)


def _lingers(key: str, problem: Problem, config: Config) -> bool:
    """An effect outlasts its cause until its own check has run again. A database is checked along with the store."""
    explained, now = problem.get("explained"), time.time()
    if explained and problem["topic"] != DATABASE and set(_marks(key, problem)) <= set(explained["signs"]):
        wait = config.schedule.every[HEALTH] + config.checks.quiet_period + config.schedule.pace(HEALTH)
        return abs(now - explained.setdefault("until", now)) < wait
    return False


def _marks(key: str, problem: Problem) -> list[str]:
    """Names each sign so that the name changes if it gets worse."""
    signs = zip(problem["signs"], accidents.facets(key, problem))
    return [f"{name} {sorted(each.faults & _GRAVE)} {each.is_critical}" for name, each in signs]


def _is_held(key: str, problem: Problem, config: Config) -> bool:
    """Nobody is woken for a fault that may yet be healed. The wait has a limit, since the heal job can fail too."""
    now, since = time.time(), problem["since"]
    if since <= now < since + _HEAD_START and locks.is_held(config.memory.lock(WATCH)):
        return True  # it sends the alerts when it has been through all the profiles
    until = problem.get("healing", {}).get("held_until", since + _HEAD_START)
    is_protected = problem["topic"] == DATABASE and databases.is_protected(accidents.facets(key, problem)[0].database)
    may_be_healed = HEAL in config.schedule.every and (problem["topic"] == STORE or is_protected)
    return may_be_healed and since <= now < until


def _tell(state: State, config: Config, key: str, followers: dict[str, Problem]) -> None:
    problem, now = state["problems"][key], time.time()
    told, known, own = problem.get("told"), told_faults(problem), accidents.facets(key, problem)
    profiles, sign = summary(problem, lambda name: config.about(name).at_workstation(), known)
    is_worse = not told or SEVERITIES.index(sign.severity) > SEVERITIES.index(told["severity"]) or _has_news(own, known)
    pause = config.alerting.remind_every
    if pause and problem["topic"] == ADVISORY:
        pause = max(pause, DAY)
    if not (is_worse or (told and pause and abs(now - told["at"]) >= pause)):
        return
    others = [each for name, follower in followers.items() for each in accidents.facets(name, follower)]
    profiles = ", ".join(sorted({each.profile for each in (*own, *others)}))
    sign = sign._replace(evidence=[*sign.evidence, *_also(followers, config)])
    event = ALERT if is_worse else REMINDER
    post(state["outbox"], config.about(sign.profile), event, key, profiles, sign, problem["since"])
    # Keep faults that are no longer seen, or a log that alternates between two would alert on every run.
    faults = {*known, *(sign.faults or ())}
    if faults and faults <= {*OF_ANY_CAUSE, GATEWAY} and all(map(_is_a_symptom, own)):
        faults |= {findings.DAMAGED, findings.NOT_WRITABLE}  # the check that finds the cause has no second accident
    problem["told"] = {"severity": sign.severity, "headline": sign.headline, "profile": profiles, "at": now}
    problem["told"]["faults"] = sorted(faults)
    problem.pop("explained", None)


def _is_a_symptom(facet: Facet) -> bool:
    """What Hermes makes of a fault, and not the fault itself."""
    return facet.check in (LOGS, GATEWAY)


def _has_news(own: list[Facet], known: list[str]) -> bool:
    return any((each.faults & _GRAVE if _is_a_symptom(each) else each.faults) - set(known) for each in own)


def _also(followers: dict[str, Problem], config: Config) -> list[str]:
    wiped, lines = [], []
    for key, problem in followers.items():
        own = accidents.facets(key, problem)
        if problem["topic"] == DATABASE and any(findings.WIPED in each.faults for each in own):
            wiped.append(own[0].database)
        else:
            profiles, sign = summary(problem, lambda name: config.about(name).at_workstation())
            lines.append(f"Also, in profile {profiles}, {sign.headline}: {' '.join(sign.evidence[:1])}")
    gone = [f"These are missing or wiped too: {', '.join(first_of(wiped, LINES_KEPT))}"] if wiped else []
    return [*gone, *first_of(lines, LINES_KEPT)]
