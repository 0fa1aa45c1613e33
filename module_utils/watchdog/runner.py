"""Runs jobs, under a lock and a deadline. A failure in one profile does not affect the next."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ..errors import StatedbError, explain
from ..host import locks
from ..next_step import step, worded_by, words
from ..process import deadline
from ..quantities import duration_text
from ..recovery import locking
from . import notify, profiles
from .config import FRESHNESS, INCREMENT, LANES, OFFSITE, WATCH, Config
from .jobs import copy_jobs, due, freshness, heal_job, increment_job, journald, offsite_job, quick_check
from .jobs.log_files import Hits
from .profiles import Outcome, Profile
from .state_file import Memory

Work = Callable[[], "dict[str, Outcome] | None"]

_CHECKS_PATIENCE = 20


def lanes_with_work(config: Config, jobs: Collection[str]) -> list[list[str]]:
    """Begins a tick of the scheduler. Returns those of the jobs that share a lane, for each lane that has work."""
    memory = Memory(config.folder)
    if FRESHNESS in jobs:
        freshness.note_tick(memory, config)
    found, state = profiles.find(config, memory), memory.read()

    def has_work(lane: list[str]) -> bool:
        # The watch also sends the reminders, and the alerts that were held back or not delivered.
        if WATCH in lane and (state["problems"] or state["outbox"] or not found):
            return True
        try:
            return any(due.of(profile, lane) for profile in found)
        except Exception:
            return True  # the lane will meet the error again, where it cannot stop the others

    lanes = ([job for job in members if job in jobs] for members in config.schedule.lanes.values())
    return list(filter(has_work, lanes))


def run(config: Config, jobs: Collection[str], *, only_due: bool) -> list[str]:
    """Runs one lane after the other. Returns a message for each job that was skipped or failed."""
    this, every = _Lanes(config, only_due), config.schedule.every
    if OFFSITE in jobs and OFFSITE in every and not only_due:
        jobs = {*jobs, *every.keys() & {INCREMENT}}  # someone who sends by hand means the rows of this moment
    for lane, members in config.schedule.lanes.items():
        wanted = [job for job in members if job in jobs and (job in every or not only_due)]
        if wanted:
            # Wait briefly, since the freshness job takes this lock for an instant to see whether it is held.
            with locks.held(this.memory.lock(lane), patience=0.5) as held:
                if held:
                    getattr(this, lane)(wanted)
                else:
                    this.remarks.append(f"Not run, since an earlier run is still at work: {', '.join(wanted)}.")
    if this.worked or WATCH in jobs:
        notify.send_alerts(config, this.memory)
        notify.write_metrics(config, this.memory, this.profiles)
    if this.watched:
        notify.beat(config, this.memory)
    return this.remarks


class _Lanes:
    """It has a method for each lane."""

    def __init__(self, config: Config, only_due: bool) -> None:
        self.config, self._only_due = config, only_due
        self.memory = Memory(config.folder)
        self.profiles = profiles.find(config, self.memory)
        self.remarks: list[str] = []
        self.worked = self.watched = False

    def watch(self, jobs: Sequence[str]) -> None:
        state, began = self.memory.read(), time.time()
        since = state.get("watched_at")
        if not any(self._due(each, jobs) for each in self.profiles) and self.profiles:
            return
        hits: dict[str | None, Hits] = {}
        cursor = state.get("journal_cursor")
        # The log files hold the same lines, so a journal that cannot be read is no reason to stop.
        with suppress(deadline.Overdue, StatedbError, OSError), deadline.within(self.config.schedule.watch_deadline):
            if since:
                hits, cursor = journald.read(cursor, since, self.config.units)
        for profile in self.profiles:
            unplaced = hits.pop(None, Hits())
            mine = hits.get(profile.store.folder, Hits()) + unplaced
            self._attempt(profile, jobs, partial(_watch, profile, since, mine))
        with self.memory.edit() as state:
            profiles.forget_the_gone(self.config, state, self.profiles)
            profiles.forget_jobs_that_are_off(self.config, state)
            state.update({"watched_at": began, "journal_cursor": cursor})
        self.watched = True

    def copies(self, jobs: Sequence[str]) -> None:
        for profile in self.profiles:
            if wanted := self._due(profile, jobs):
                asked = copy_jobs.wants_probe(profile, *profile.recall())
                work = partial(copy_jobs.run, profile, wanted, by_hand=not self._only_due, asked=asked)
                self._attempt(profile, wanted, work)
                # Send alerts now, since the next profile may take hours.
                notify.send_alerts(self.config, self.memory)

    def increment(self, jobs: Sequence[str]) -> None:
        for profile in self.profiles:
            if self._due(profile, jobs):
                work = partial(increment_job.run, profile, by_hand=not self._only_due)
                self._attempt(profile, jobs, work)

    def offsite(self, jobs: Sequence[str]) -> None:
        for profile in self.profiles[:1]:
            if self._due(profile, jobs):
                work = partial(offsite_job.run, self.profiles, by_hand=not self._only_due)
                self._attempt(profile, jobs, work)

    def freshness(self, jobs: Sequence[str]) -> None:
        freshness.note_tick(self.memory, self.config)
        for profile in self.profiles:
            if self._due(profile, jobs):
                self._attempt(profile, jobs, partial(freshness.check, profile))

    def heal(self, jobs: Sequence[str]) -> None:
        # The checks start in the same second. What they find should not have to wait a minute.
        until = time.monotonic() + _CHECKS_PATIENCE
        while self._only_due and self._is_checking() and time.monotonic() < until:
            time.sleep(0.25)
        for profile in self.profiles:
            self._attempt(profile, jobs, partial(heal_job.run, profile))

    def _is_checking(self) -> bool:
        checks = [job for job in (WATCH, INCREMENT) if job in self.config.schedule.every]
        is_due = any(self._due(profile, checks) for profile in self.profiles)
        return is_due or any(locks.is_held(self.memory.lock(lane)) for lane in checks)

    def _due(self, profile: Profile, jobs: Sequence[str]) -> list[str]:
        return due.of(profile, jobs) if self._only_due else list(jobs)

    def _attempt(self, profile: Profile, jobs: Sequence[str], work: Work) -> None:
        schedule, wording = self.config.schedule, self.config.for_command(profile.name)
        limit = schedule.watch_deadline if WATCH in jobs else schedule.job_deadline
        outcomes: dict[str, Outcome] = {}
        try:
            with worded_by(wording), deadline.within(limit), ExitStack() as stack:
                owner = locking.owner(profile.store)
                if owner:
                    raise locking.OperatorAtWork(owner)
                if jobs[0] in (*LANES["copies"], INCREMENT):
                    stack.enter_context(locking.as_job(profile.store))
                profile.begin(*jobs)
                outcomes = work() or {}
        except locking.OperatorAtWork as owner:
            self.remarks.append(f"Profile {profile.name} was left alone, since a recovery is at work on it ({owner}).")
            return
        except deadline.Overdue:
            longer = step("Check the disk, or raise {watch_deadline}.")
            if WATCH not in jobs:
                longer = step("Check the disk, or raise {job_deadline}.")
            late = f"It was ended at its deadline of {duration_text(limit)}."
            outcomes = dict.fromkeys(jobs, Outcome(error=late, steps=[longer]))
        except Exception as error:
            outcomes = dict.fromkeys(jobs, profiles.failed(explain(error)))
        for job in jobs:
            outcome = outcomes.get(job, {})
            profile.finish(job, outcome)
            if "error" in outcome:
                reason = f"{outcome['error']} {words(outcome.get('steps', ()), wording)}".rstrip()
                self.remarks.append(f"The {job} job failed for profile {profile.name}. {reason}")
        self.worked = True


def _watch(profile: Profile, since: float | None, from_journal: Hits) -> None:
    try:
        quick_check.read_logs(profile, since, from_journal)
    finally:
        quick_check.check(profile)  # check the store even if a log cannot be read
