"""The freshness job: is there a recent snapshot, and do the other jobs still run?"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ...alerts.message import CRITICAL, WARNING, stamp
from ...catalog.points import points
from ...catalog.snapshots import manifests
from ...host import locks
from ...quantities import duration_text
from ..config import FRESHNESS, HEALTH, INCREMENT, LANES, OFFSITE, OPTIONAL, SNAPSHOT, Config
from ..formats import Notes
from ..problems import AGE, JOBS, MOMENT, SNAPSHOTS, STOPPED, Problems, Sign
from ..profiles import Profile
from . import offsite_job

# The newest restorable moment may be this much older than two intervals of the increment job.
_SLACK = 900


def note_tick(config: Config) -> None:
    """Notice when the host has been off or asleep. Every job is then late, and gets time to catch up."""
    with config.memory.edit() as state:
        now, last, pace = time.time(), state.get("last_tick", 0), config.schedule.pace(FRESHNESS)
        if now // pace == last // pace:
            return  # so that an idle tick writes nothing
        # Never on two ticks in a row, or a scheduler that is slower than expected would postpone freshness for ever.
        if abs(now - last) > 3 * pace and state.get("awake_since") != last:
            state["awake_since"] = now
        state["last_tick"] = now


def wants_a_look(profile: Profile, notes: Notes, found: Problems) -> bool:
    """Whether to run early, because a new snapshot or increment may have ended an alert."""
    last_look = notes["jobs"].get(FRESHNESS, {}).get("started", 0)
    has_increment = notes["jobs"].get(INCREMENT, {}).get("succeeded", 0) > last_look
    if has_increment and found.seen(SNAPSHOTS, MOMENT):
        return True
    with suppress(OSError):
        changed = os.path.getmtime(profile.store.snapshots) > last_look
        return changed and bool(found.seen(SNAPSHOTS, AGE))
    return False


def check(profile: Profile) -> None:
    config, schedule, now = profile.config, profile.config.schedule, time.time()
    notes, _ = profile.recall()
    state = config.memory.read()
    since = max(notes["first_seen"], state.get("awake_since", 0))
    stopped, waiting = {}, set()
    all_notes = [each for own in state["profiles"].values() for each in (own, *own.get("others", {}).values())]
    for lane, jobs in LANES.items():
        # A lane may spend hours on another database. Its lock alone says little, since a run may just be starting.
        records = (each["jobs"].get(job, {}) for each in all_notes for job in jobs)
        begun = any(each.get("started", 0) > each.get("finished", 0) for each in records)
        at_work = begun and locks.is_held(config.memory.lock(lane))
        grace = 2 * schedule.pace(FRESHNESS) + (schedule.job_deadline if at_work else 0)
        for job in profile.every.keys() & set(jobs) - {FRESHNESS}:
            finished = notes["jobs"].get(job, {}).get("finished", 0)
            if schedule.period(job, finished) == schedule.period(job, now):
                continue
            # A rollout may have turned the job on just now.
            began = max(since, config.written_at) if job in OPTIONAL and not finished else since
            if finished < began and now - began < grace:
                waiting.add(job)
            elif now - finished > 2 * schedule.every[job] + grace:
                stopped[job] = f"The {job} job " + (f"last ran at {stamp(finished)}." if finished else "has never run.")
    is_judged = SNAPSHOT in schedule.every and profile.expects_store(notes)
    if profile.database:
        # Whatever has kept it from its first snapshot, or keeps it locked, is told by the job that meets it.
        is_judged = is_judged and "succeeded" in notes["jobs"].get(SNAPSHOT, {}) and "locked_since" not in notes
    sign = _judge_snapshots(profile) if is_judged else None
    # Do not alert if the snapshot job has not had a chance yet, as with a store created since its last run.
    too_soon = SNAPSHOT in waiting or (notes["jobs"].get(SNAPSHOT, {}).get("no_store") and SNAPSHOT not in stopped)
    is_told = INCREMENT in (*waiting, *stopped) or INCREMENT not in schedule.every or not profile.expects_store(notes)
    moment = None if is_told or profile.database else _judge_increments(profile, since)
    sent = offsite_job.judge(profile, since) if OFFSITE in profile.every else None
    with profile.edit() as (notes, found):
        found.note(SNAPSHOTS, OFFSITE, sent)
        if not (moment and _is_excused(profile, notes, found, INCREMENT)):
            found.note(SNAPSHOTS, MOMENT, moment)
        too_soon = too_soon or (sign and sign.severity == CRITICAL and _is_excused(profile, notes, found, SNAPSHOT))
        for job, evidence in ({} if profile.database else stopped).items():
            found.note(JOBS, job, Sign(WARNING, STOPPED, [evidence], config.remedy("watchdogs")))
        if not (sign and too_soon):
            found.note(SNAPSHOTS, AGE, sign)
        late = {job for job in waiting if now - notes["jobs"].get(job, {}).get("finished", 0) > 2 * schedule.every[job]}
        notes["put_off"] = bool(late or (sign and too_soon and not found.is_critical))


def _is_excused(profile: Profile, notes: Notes, found: Problems, job: str) -> bool:
    """A store with a fault gets no backups, and has an alert already. Afterwards, the job has to get its turn."""
    record, mended_at = notes["jobs"].get(job, {}), notes.get("mended_at", 0)
    has_had_its_turn = record.get("finished", 0) >= record.get("started", 0) > mended_at
    # A missed snapshot is tried again with the next full check.
    longest_wait = 2 * profile.config.schedule.every[HEALTH if job == SNAPSHOT else job] + _SLACK
    return found.is_critical or (not has_had_its_turn and 0 <= time.time() - mended_at < longest_wait)


def _judge_increments(profile: Profile, since: float) -> Sign | None:
    config, newest = profile.config, points(profile.store, trusting=True).newest_time()
    if time.time() - max(newest or 0, since) <= 2 * config.schedule.every[INCREMENT] + _SLACK:
        return None
    evidence = f"It is {duration_text(time.time() - newest)} old." if newest else "There is none."
    remedy = config.on_host(*config.argv("run", INCREMENT))
    return Sign(WARNING, "the newest restorable moment is old", [evidence], remedy)


def _judge_snapshots(profile: Profile) -> Sign | None:
    config, folder = profile.config, profile.store.snapshots
    present, remedy = points(profile.store), config.remedy("snapshot")
    newest, full = present.newest(manifests.FULL), present.snapshots(manifests.FULL)
    spoiled = [each.gap.reason for each in full[full.index(newest) if newest else 0 :] if each.is_good and each.gap]
    of_what = f" of {profile.database}" if profile.database else ""
    if not newest:
        return Sign(CRITICAL, f"there is no good snapshot{of_what}", spoiled or [f"{folder} holds none"], remedy)
    age, limit = time.time() - (present.newest_time(manifests.FULL) or 0), config.snapshots.snapshot_max_age
    if age > limit:
        evidence = f"{newest.source} is {duration_text(age)} old; the limit is {duration_text(limit)}"
        return Sign(CRITICAL, f"the newest good snapshot{of_what} is stale", [evidence, *spoiled], remedy)
    return Sign(WARNING, f"the newest snapshot{of_what} is spoiled", spoiled, remedy) if spoiled else None
