"""Finds the problems that are only another side of one accident, so that one alert can stand for them all."""

from __future__ import annotations

from typing import NamedTuple

from .. import findings
from ..advisories import OF_ROOM
from ..alerts.message import CRITICAL, SEVERITIES
from ..health.locking import LOST_LOCKS, PINNED_WAL
from ..hermes import databases
from ..hermes.signatures import DISK_FULL
from .config import HEALTH, INCREMENT, OFFSITE, SNAPSHOT
from .formats import Problem
from .problems import (
    ADVISORY,
    AGE,
    DATABASE,
    DISK,
    FREE,
    JOBS,
    LOGS,
    MOMENT,
    SNAPSHOTS,
    STOPPED,
    STORE,
    told_faults,
    with_faults,
)

# The same fault in another place is a part of the accident if it is first seen this soon after the alert.
_ONE_ACCIDENT = 900
# Causes come before their effects.
_ORDER = (DISK, STORE, DATABASE, JOBS, SNAPSHOTS, ADVISORY)
# The job that keeps each of the checks of the topic SNAPSHOTS content.
_KEPT_BY = {AGE: SNAPSHOT, MOMENT: INCREMENT, OFFSITE: OFFSITE}


class Facet(NamedTuple):
    """One sign, with where it was seen."""

    problem: Problem
    topic: str
    profile: str
    database: str
    check: str
    is_critical: bool
    faults: set[str]
    headline: str


def leads(problems: dict[str, Problem]) -> dict[str, str]:
    """For each problem of which every sign is explained by others, returns the key of the one whose alert covers it.
    That one is never the less severe, so nothing critical hides behind a warning."""

    def rank(key: str) -> tuple[int, bool, bool, int, str]:
        problem = problems[key]
        topic = problem["topic"]
        return -severity(problem), topic == ADVISORY, "told" not in problem, _ORDER.index(topic), key

    found: dict[str, str] = {}
    earlier: list[tuple[str, Facet]] = []
    for key in sorted((key for key, each in problems.items() if each["signs"]), key=rank):
        own = facets(key, problems[key])
        causes = [next((its for its, cause in earlier if _explains(cause, effect)), "") for effect in own]
        if all(causes):
            found[key] = found.get(causes[0], causes[0])
        earlier += ((key, each) for each in own)
    return found


def severity(problem: Problem) -> int:
    return max(SEVERITIES.index(each["severity"]) for each in problem["signs"].values())


def facets(key: str, problem: Problem) -> list[Facet]:
    found = []
    for name, (sign, faults) in zip(problem["signs"], with_faults(problem)):
        topic, profile, (place, _, check) = problem["topic"], sign["profile"], name.rpartition("/")
        database = (key.partition("/")[2] if topic == DATABASE else place).removeprefix(profile).removeprefix("/")
        is_critical = sign["severity"] == CRITICAL
        found.append(Facet(problem, topic, profile, database, check, is_critical, set(faults), sign["headline"]))
    return found


def _explains(cause: Facet, effect: Facet) -> bool:
    return any(rule(cause, effect) for rule in (_by_lack_of_room, _by_a_fault, _by_a_job))


def _by_lack_of_room(cause: Facet, effect: Facet) -> bool:
    is_full = DISK_FULL in cause.faults or (cause.topic == DISK and cause.is_critical)
    if effect.topic == ADVISORY:
        is_short = is_full or cause.topic == DISK
        return (is_short and effect.check == PINNED_WAL) or (
            (is_short or cause.check == PINNED_WAL) and effect.check in OF_ROOM
        )
    if effect.topic == SNAPSHOTS:
        return (is_full or cause.check == FREE) and effect.check in _KEPT_BY
    # On a full disk, Hermes logs errors of every kind. Damage that a check has seen is a problem of its own.
    is_hearsay = effect.check == LOGS and findings.STALE_HANDLES not in effect.faults
    return is_full and (is_hearsay or effect.topic in (DISK, JOBS))


def _by_a_fault(cause: Facet, effect: Facet) -> bool:
    if cause.topic not in (STORE, DATABASE) or cause.profile != effect.profile:
        return False
    is_wipe = cause.topic == STORE and findings.WIPED in cause.faults
    if effect.topic == DATABASE:
        # One recovery mends the store and the protected databases.
        same = cause.faults & effect.faults if is_wipe or databases.is_protected(effect.database) else set()
        return cause.topic == STORE and any(_is_near(cause, effect, fault) for fault in same)
    if not (is_wipe or cause.database == effect.database):
        return False
    if effect.topic == ADVISORY:
        # Lost locks are too urgent to wait behind another warning.
        return effect.check not in (PINNED_WAL, *OF_ROOM) and (cause.is_critical or effect.check != LOST_LOCKS)
    is_of_a_copy = effect.topic == JOBS and effect.check in (HEALTH, SNAPSHOT, INCREMENT)
    return cause.is_critical and is_of_a_copy and effect.headline != STOPPED


def _by_a_job(cause: Facet, effect: Facet) -> bool:
    """A job that fails, and the backup that is late for it. Whichever is the more severe stands for both."""
    if cause.topic == effect.topic == SNAPSHOTS:
        return cause.check == effect.check and _is_near(cause, effect, cause.check)
    if effect.topic == SNAPSHOTS:
        return (
            cause.topic in (JOBS, DISK)
            and cause.profile == effect.profile
            and cause.check == _KEPT_BY.get(effect.check)
        )
    if cause.topic != SNAPSHOTS or effect.topic not in (JOBS, DISK) or cause.profile != effect.profile:
        return False
    came_first = cause.check == AGE and effect.problem["since"] <= cause.problem["since"]
    return effect.check == _KEPT_BY.get(cause.check) or (came_first and effect.check in (HEALTH, INCREMENT))


def _is_near(cause: Facet, effect: Facet, fault: str) -> bool:
    told = cause.problem.get("told")
    if not told or (cause.is_critical and fault not in told_faults(cause.problem)):
        return True
    return effect.problem["since"] < told["at"] + _ONE_ACCIDENT
