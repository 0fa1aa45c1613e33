"""Decides which jobs are due."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Literal

from ..config import FRESHNESS, HEAL, HEALTH, SNAPSHOT
from ..profiles import FAILURES_TO_ALERT, Profile
from . import copy_jobs, freshness


def of(profile: Profile, jobs: Sequence[str]) -> list[str]:
    notes, found = profile.recall()
    schedule, now = profile.config.schedule, time.time()
    jobs = [job for job in jobs if job in profile.every]

    def lapsed(job: str, event: Literal["started", "succeeded"]) -> bool:
        return schedule.period(job, notes["jobs"].get(job, {}).get(event, 0)) != schedule.period(job, now)

    def is_to_be_repeated(job: str) -> bool:
        record, pace = notes["jobs"].get(job, {}), schedule.pace(job)
        is_unfinished = 0 < record.get("failures", 0) < FAILURES_TO_ALERT or (job == FRESHNESS and notes.get("put_off"))
        return bool(is_unfinished) and record.get("started", 0) // pace != now // pace

    due = {job for job in jobs if job == HEAL or lapsed(job, "started") or is_to_be_repeated(job)}
    if HEALTH in jobs and copy_jobs.wants_probe(profile, notes, found):
        due.add(HEALTH)
    if FRESHNESS in jobs and freshness.wants_a_look(profile, notes, found):
        due.add(FRESHNESS)
    is_missed = SNAPSHOT in jobs and lapsed(SNAPSHOT, "succeeded")
    if is_missed and copy_jobs.wants_snapshot_again(profile, notes, HEALTH in due):
        due.add(SNAPSHOT)
    return [job for job in jobs if job in due]
