"""Runs the jobs that are due, under a lock and a deadline. A failure in one profile does not affect the next."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Literal

from ..errors import StatedbError, explain
from ..hermes import fence
from ..host import holders, locks
from ..next_step import step, worded_by, words
from ..process import deadline, failures
from ..quantities import duration_text
from ..recovery import locking
from ..recovery.journal import END, Journal
from . import incident_expiry, metrics, notify, profiles
from .config import FRESHNESS, HEAL, HEALTH, INCREMENT, LANES, OFFSITE, OPTIONAL, SNAPSHOT, WATCH, Config
from .formats import State
from .jobs import (
    copy_jobs,
    fenced_home,
    files_job,
    freshness,
    increment_job,
    journald,
    offsite_job,
    quick_check,
    roster,
)
from .jobs.log_files import Hits
from .problems import ADVISORY, JOBS, LOGS
from .profiles import FAILURES_TO_ALERT, Outcome, Profile

_CHECKS_PATIENCE = 20
# These signs stay for a while after their cause has gone, but are renewed for as long as it lasts.
_RENEWED = (LOGS, "artefacts")


def lanes_with_work(config: Config, jobs: Collection[str]) -> list[list[str]]:
    """Begins a tick of the scheduler. Returns those of the jobs that share a lane, for each lane that has work."""
    if FRESHNESS in jobs:
        freshness.note_tick(config)
    found, state = profiles.find(config), config.memory.read()
    if fenced_home.fence_of(found):
        return [[WATCH]] if WATCH in jobs else []
    # A warning can last for weeks, and its reminder can wait for the next watch.
    is_urgent = any(each["topic"] != ADVISORY or "told" not in each for each in state["problems"].values())

    def has_work(lane: list[str]) -> bool:
        # The watch also sends the reminders, and the alerts that were held back or not delivered.
        if WATCH in lane and (is_urgent or state["outbox"] or not found):
            return True
        try:
            others = (each for profile in found for each in roster.remembered(profile, state))
            return any(_due_jobs(each, lane, state) for each in chain(found, others))
        except Exception:
            return True  # the lane will meet the error again, where it cannot stop the others

    lanes = ([job for job in members if job in jobs] for members in LANES.values())
    return list(filter(has_work, lanes))


def _due_jobs(profile: Profile, jobs: Sequence[str], state: State) -> list[str]:
    notes, found = profile.within(state)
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


def side_by_side(lanes: Sequence[list[str]], run_lane: Callable[[list[str]], list[str]]) -> list[str]:
    """Runs each lane in a process of its own, so that it has its own priority and deadlines, and waits for no other.
    Returns the remarks of all lanes. If one has failed, raises its error once the others have ended."""
    started = [_start(partial(run_lane, jobs)) for jobs in lanes]
    remarks = []
    for jobs, answer in zip(lanes, [_answer(*each) for each in started]):
        if not answer:
            message = f"The process for {', '.join(jobs)} was killed. Check the host's memory, and its log."
            raise StatedbError(message, code="process_died")
        failure, lines = json.loads(answer)
        if failure:
            raise failures.from_json(failure)
        remarks += lines
    return remarks


def _start(work: Callable[[], list[str]]) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    if pid := os.fork():
        os.close(write_end)
        return pid, read_end
    try:
        os.close(read_end)
        with open(write_end, "w") as pipe:
            try:
                json.dump([None, work()], pipe)
            except Exception as error:
                json.dump([failures.to_json(error), []], pipe)
    finally:
        os._exit(0)


def _answer(pid: int, read_end: int) -> str:
    with open(read_end) as pipe:
        answer = pipe.read()
    return "" if os.waitpid(pid, 0)[1] else answer


def run(config: Config, jobs: Collection[str], *, only_due: bool) -> list[str]:
    """Runs one lane after the other. Returns a message for each job that was skipped or failed."""
    this, every = _Lanes(config, only_due), config.schedule.every
    if standing := fenced_home.fence_of(this.profiles):
        fenced_home.watch(config, this.profiles, standing)
        return [] if only_due else [f"No job was run: {fence.describe(standing)}."]
    if OFFSITE in jobs and OFFSITE in every and not only_due:
        jobs = {*jobs, *every.keys() & {INCREMENT}}  # someone who sends by hand means the rows of this moment
    for lane, members in LANES.items():
        if wanted := [job for job in members if job in jobs and (job in every or not (only_due or job in OPTIONAL))]:
            # Wait briefly, since the freshness job takes this lock for an instant to see whether it is held.
            with locks.held(config.memory.lock(lane), patience=0.5) as held:
                if not held:
                    this.remarks.append(f"Not run, since an earlier run is still at work: {', '.join(wanted)}.")
                elif lane == WATCH:
                    this.watch()
                else:
                    this.work(lane, wanted)
    if this.worked or WATCH in jobs:
        notify.send_alerts(config)
        metrics.write(config, this.profiles)
    if this.watched:
        notify.beat(config)
    return this.remarks


class _Lanes:
    def __init__(self, config: Config, only_due: bool) -> None:
        self.config, self._only_due, self.profiles = config, only_due, profiles.find(config)
        profiles.follow_renames(config, self.profiles)
        self.remarks: list[str] = []
        self.worked = self.watched = False
        self._walked: set[str] = set()

    def watch(self) -> None:
        state, began = self.config.memory.read(), time.time()
        others = (each for profile in self.profiles for each in roster.remembered(profile, state))
        if not any(self._due(each, [WATCH]) for each in chain(self.profiles, others)) and self.profiles:
            return
        hits: dict[str | None, Hits] = {}
        since, cursor = state.get("watched_at"), state.get("journal_cursor")
        # The log files hold the same lines, so a journal that cannot be read is no reason to stop.
        with suppress(deadline.Overdue, StatedbError, OSError), deadline.within(self.config.schedule.watch_deadline):
            if since:
                hits, cursor = journald.read(cursor, since, self.config.units)
        for profile in self.profiles:
            unplaced = hits.pop(None, Hits())
            mine = hits.get(profile.store.folder, Hits()) + unplaced
            self._attempt(profile, [WATCH], partial(quick_check.watch, profile, since, mine, not self._only_due))
            with holders.one_look():
                for each in self._others(profile, search=not self._only_due):
                    self._attempt(each, [WATCH], partial(self._do, each, [WATCH]))
        with self.config.memory.edit() as state:
            profiles.forget_the_gone(self.config, state, self.profiles)
            profiles.forget_jobs_that_are_off(self.config, state)
            for profile in self.profiles:
                profile.within(state)[1].note(JOBS, fenced_home.CHECK, None)
            state.update({"watched_at": began, "journal_cursor": cursor})
        self.watched = True

    def work(self, lane: str, jobs: Sequence[str]) -> None:
        if lane == FRESHNESS:
            freshness.note_tick(self.config)
        elif lane == HEAL and self._only_due:
            self._wait_for_the_checks()
        for profile in self.profiles[:1] if lane == OFFSITE else self.profiles:
            worked = False
            with holders.one_look() if lane == INCREMENT else nullcontext():
                for each, wanted in self._parts(profile, lane, jobs):
                    self._attempt(each, wanted, partial(self._do, each, wanted, self._is_asked(each, wanted)))
                    worked = True
            if worked and jobs[0] in LANES["copies"]:
                self.remarks += incident_expiry.run(profile)
                # Send alerts now, since the next profile may take hours.
                notify.send_alerts(self.config)

    def _parts(self, profile: Profile, lane: str, jobs: Sequence[str]) -> Iterator[tuple[Profile, list[str]]]:
        """Yields what has work in this lane, with its jobs. The store is saved last, since it takes by far the longest,
        and healed first."""
        state, is_checked = self.config.memory.read(), HEALTH in self._due(profile, jobs)
        if lane == OFFSITE:
            parts = [profile]
        elif lane == HEAL:
            parts = [profile, *(each for each in roster.remembered(profile, state) if _may_need_healing(each, state))]
        elif lane == FRESHNESS:
            parts = [*roster.remembered(profile, state), profile]
        else:
            parts = [*self._others(profile, search=is_checked or not self._only_due), profile]
        for each in parts:
            wanted = self._due(each, jobs)
            # One recovery may have mended them all. Those whose alert has waited for the store's must not raise it now.
            if is_checked and HEALTH not in wanted and each.within(state)[1].of_store:
                wanted.insert(0, HEALTH)
            if wanted:
                yield each, wanted

    def _others(self, profile: Profile, *, search: bool) -> list[Profile]:
        search = search and profile.name not in self._walked
        if search:
            self._walked.add(profile.name)
        with suppress(StatedbError, OSError):  # the store's own job meets that too, and tells of it
            return [] if locking.owner(profile.store) else roster.find(profile, search=search)
        return []

    @staticmethod
    def _is_asked(profile: Profile, jobs: Sequence[str]) -> bool:
        return HEALTH in jobs and copy_jobs.wants_probe(profile, *profile.recall())

    def _do(self, profile: Profile, jobs: Sequence[str], asked: bool = False) -> dict[str, Outcome] | None:
        job, by_hand = jobs[0], not self._only_due
        if profile.store.is_files:
            return files_job.run(profile, jobs, by_hand=by_hand)
        if profile.database and job != FRESHNESS and roster.is_kept_locked(profile):
            return dict.fromkeys(jobs, Outcome(skipped=True))
        if job == INCREMENT:
            return increment_job.run(profile, by_hand=by_hand)
        if job == OFFSITE:
            return offsite_job.run(self.profiles, by_hand=by_hand)
        if job in LANES["copies"]:
            return copy_jobs.run(profile, jobs, by_hand=by_hand, asked=asked)
        if job == WATCH:
            quick_check.check(profile, by_hand=by_hand)
        else:
            {FRESHNESS: freshness.check, HEAL: _heal}[job](profile)
        return None

    def _wait_for_the_checks(self) -> None:
        """They start in the same second as the heal job. What they find should not have to wait a minute."""
        checks = [job for job in (WATCH, INCREMENT) if job in self.config.schedule.every]
        until = time.monotonic() + _CHECKS_PATIENCE
        while time.monotonic() < until:
            is_due = any(self._due(profile, checks) for profile in self.profiles)
            if not (is_due or any(locks.is_held(self.config.memory.lock(lane)) for lane in checks)):
                return
            time.sleep(0.25)

    def _due(self, profile: Profile, jobs: Sequence[str]) -> list[str]:
        if self._only_due:
            return _due_jobs(profile, jobs, self.config.memory.read())
        # By hand, a job runs even if it is off.
        return [job for job in jobs if not (profile.store.is_files and job in (FRESHNESS, HEAL))]

    def _attempt(self, profile: Profile, jobs: Sequence[str], work: Callable[[], dict[str, Outcome] | None]) -> None:
        schedule, wording = self.config.schedule, self.config.for_command(profile.name)
        limit = schedule.watch_deadline if WATCH in jobs else schedule.job_deadline
        outcomes: dict[str, Outcome] = {}
        try:
            with worded_by(wording), deadline.within(limit), ExitStack() as stack:
                if owner := locking.owner(profile.store):
                    raise locking.OperatorAtWork(owner)
                if jobs[0] in (*LANES["copies"], INCREMENT) or profile.store.is_files:
                    stack.enter_context(locking.as_job(profile.store))
                profile.begin(*jobs)
                outcomes = work() or {}
        except locking.OperatorAtWork as owner:
            remark = f"Profile {profile.name} was left alone, since a recovery is at work on it ({owner})."
            if not (profile.database and remark in self.remarks):
                self.remarks.append(remark)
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
                self.remarks.append(f"The {job} job failed for profile {profile.label}. {reason}")
        self.worked = True


def _may_need_healing(database: Profile, state: State) -> bool:
    """A healing that was cut off leaves its problem open, and the watch job sees it too."""
    return bool(database.within(state)[1].of_store) and not database.main.within(state)[1].is_wiped


def _heal(profile: Profile) -> None:
    ours = (each for each in Journal.all(profile.store) if each.data.get("unattended"))
    is_unfinished = any(each.state != END or each.interrupted for each in ours)
    if is_unfinished or _to_heal(profile):
        from .jobs import healing  # too slow to import every minute

        # Its notices and its report are read at the workstation.
        with worded_by(profile.config.at_workstation()):
            if is_unfinished:
                healing.finish(profile)
            if subject := _to_heal(profile):
                healing.consider(profile, subject)


def _to_heal(profile: Profile) -> list[str]:
    """If a full probe is due, returns a name for the store's file, then one for each sign that is still seen. A probe
    is costly, so it is repeated only for another file, for a new sign, or after a pause."""
    problem = profile.recall()[1].of_store
    if not problem:
        return []
    signs, known = problem["signs"].items(), problem.get("healing", {})
    seen = (f"{name}: {sign['headline']}" for name, sign in signs if not sign["probe_after"] or name.endswith(_RENEWED))
    subject = [f"file {holders.identity(profile.store.path)}", *seen]
    # Once a fault was left to a person, further signs of it change nothing.
    news = set(subject[:1] if known.get("remarks") else subject) - set(known.get("looked_at", ()))
    return subject if news or time.time() >= known.get("again_at", 0) else []
