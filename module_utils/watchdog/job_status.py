"""Reports whether a store's watchdog is working, judged by its config and state files."""

from __future__ import annotations

import time
from typing import TypedDict

from .. import release
from ..errors import StatedbError
from ..hermes import homes
from ..hermes.store import Store
from ..host import locks
from .config import FRESHNESS, LANES, OPTIONAL, WATCH, Config, visible_folders
from .formats import State
from .problems import ADVISORY

NONE, STALLED, UNDELIVERED, ALERTING, OK = "none", "stalled", "undelivered", "alerting", "ok"

_MISSED_WATCHES = 3


class JobStatus(TypedDict):
    status: str  # the first above that applies
    problems: list[str]  # the headlines of the open ones
    release: str | None
    outdated: bool


def of(store: Store, parent: str | None) -> JobStatus:
    for home in dict.fromkeys((homes.split_profile(store.folder)[0], store.folder)):
        for folder in visible_folders(home, store.account, parent):
            try:
                config = folder.read()
                if config and store.profile in (config.profiles or [store.profile]):
                    with folder.runner.acting():
                        return _judge(config, config.memory.read(), store.profile)
            except (StatedbError, LookupError):
                unread = [f"its files in {folder.path} cannot be read"]
                return JobStatus(status=STALLED, problems=unread, release=None, outdated=False)
    return JobStatus(status=NONE, problems=[], release=None, outdated=False)


def stopped(config: Config, state: State) -> dict[str, float]:
    """Returns each overdue job with the time of its last run, or 0. If all jobs have stopped, none can report that."""
    now, profiles, schedule = time.time(), state["profiles"].values(), config.schedule
    found = {WATCH: state.get("watched_at", 0)} if _is_unwatched(config, state) else {}
    rolled_out = min((notes["first_seen"] for notes in profiles), default=now)
    for lane, jobs in LANES.items():
        # One job can keep the others of its lane waiting for hours.
        is_at_work = locks.is_held(config.memory.lock(lane))
        grace = 2 * schedule.pace(FRESHNESS) + (schedule.job_deadline if is_at_work else 0)
        for job in (each for each in jobs if each in schedule.every and each != WATCH):
            last = max((notes["jobs"].get(job, {}).get("finished", 0) for notes in profiles), default=0)
            since = max(rolled_out, config.written_at) if job in OPTIONAL else rolled_out
            if now - (last or since) > 2 * schedule.every[job] + grace:
                found[job] = last
    return found


def _is_unwatched(config: Config, state: State) -> bool:
    return abs(time.time() - state.get("watched_at", 0)) > _MISSED_WATCHES * config.schedule.every[WATCH]


def _judge(config: Config, state: State, profile: str) -> JobStatus:
    # The probe that is shown beside this has the advisories.
    faults = (each for each in state["problems"].values() if each["topic"] != ADVISORY)
    signs = (sign for problem in faults for sign in problem["signs"].values())
    problems = list(dict.fromkeys(sign["headline"] for sign in signs if sign["profile"] == profile))
    is_unheard = config.alerting.heartbeat_url and state.get("heartbeat_failure")
    if _is_unwatched(config, state):
        status = STALLED
    elif any(each.get("failure") for each in state["outbox"]) or is_unheard:
        status = UNDELIVERED
    else:
        status = ALERTING if problems else OK
    outdated = release.is_older(config.release)
    return JobStatus(status=status, problems=problems, release=config.release, outdated=outdated)
