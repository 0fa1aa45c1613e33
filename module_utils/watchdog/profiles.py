"""The profiles that the jobs look after, found anew at each run."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypedDict, cast

from .. import quantities
from ..alerts.message import CRITICAL, NOTICE, WARNING
from ..backups.retention import Policy
from ..catalog import members
from ..catalog.history import history
from ..errors import NoSpace, StatedbError
from ..findings import NOT_WRITABLE, WIPED, Finding
from ..hermes import databases, discovery, homes, places
from ..hermes.store import Store, Wanted, make
from ..host import accounts, containers, disk, routes
from ..next_step import Step, step
from ..wording import Value
from . import problems
from .config import FRESHNESS, HEAL, HEALTH, INCREMENT, OFFSITE, SNAPSHOT, Config, Remedy
from .formats import JobRecord, Notes, State
from .problems import AGE, CAP, DISK, JOBS, MAINTENANCE, MOMENT, SNAPSHOTS, STORE, Problems, Sign

# A failed job is soon tried again. Only a second failure is worth an alert.
FAILURES_TO_ALERT = 2


class Outcome(TypedDict, total=False):
    """Empty if the job did its work. Otherwise it holds the error, or the reason why the work was skipped."""

    error: str
    no_space: str
    steps: list[Step]  # what helps against either
    no_store: bool
    skipped: bool


def failed(error: StatedbError) -> Outcome:
    return Outcome(error=error.cause, steps=list(error.steps))


def failed_or_full(error: StatedbError) -> Outcome:
    return Outcome(no_space=error.cause, steps=list(error.steps)) if error.code == NoSpace.code else failed(error)


def as_before(record: JobRecord) -> Outcome:
    """Returns the error of the job's last run, if it had one."""
    error = record.get("error")
    return Outcome(error=error, steps=record.get("steps", [])) if error else Outcome()


@dataclass(frozen=True)
class Profile:
    """A profile's session store. For the jobs, each of its other databases is one too, and so are its files."""

    name: str
    store: Store
    config: Config
    is_first: bool

    @property
    def database(self) -> str:
        """Empty for the session store."""
        return "" if self.store.has_sessions else self.store.name

    @property
    def title(self) -> str:
        return "Hermes' files" if self.store.is_files else self.database or "the store"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.title})" if self.database else self.name

    @property
    def main(self) -> Profile:
        return replace(self, store=self.store.main)

    def other(self, name: str) -> Profile:
        return replace(self, store=self.store.database(name))

    @property
    def every(self) -> dict[str, int]:
        """The interval of each of its jobs. One offsite job sends the whole home."""
        lacks = set() if self.is_first and not self.database else {OFFSITE}
        lacks.update((FRESHNESS, HEAL) if self.store.is_files else ())
        return {job: seconds for job, seconds in self.config.schedule.every.items() if job not in lacks}

    def recall(self) -> tuple[Notes, Problems]:
        return self.within(self.config.memory.read())

    @contextmanager
    def edit(self) -> Iterator[tuple[Notes, Problems]]:
        with self.config.memory.edit() as state:
            yield self.within(state)

    def within(self, state: State) -> tuple[Notes, Problems]:
        notes = state["profiles"].setdefault(self.name, {"first_seen": time.time(), "jobs": {}})
        notes.setdefault("kept_as", self.store.location.name)
        if self.database:
            others = notes.setdefault("others", {})
            notes = cast(Notes, others.setdefault(self.database, {"first_seen": time.time(), "jobs": {}}))
        return notes, Problems(state, self.name, self.database)

    def expects_store(self, notes: Notes) -> bool:
        """Whether the profile has or ever had a store. If not, a missing store is no fault."""
        path = self.store.path
        return bool(self.database or notes.get("had_store") or disk.file_size(path) or history(self.store))

    def of_concern(self, found: list[Finding]) -> list[Finding]:
        """A plugin may keep its database read-only. Hermes writes to all its own."""
        if not (self.database and found):
            return found
        if members.is_given_up(self.store):  # as when Hermes has archived a board since this run began
            return []
        with self.store.account.acting():
            is_hermes_own = self.database in databases.of_hermes(self.store.folder)
        return [each for each in found if is_hermes_own or each["verdict"] != NOT_WRITABLE]

    def sign_of(self, found: list[Finding]) -> Sign | None:
        sign = problems.sign_of(found, self.title, self.config.remedy("recover"))
        if sign:
            from . import explaining  # too slow to import every minute

            sign = explaining.with_cause(sign, found, self.store, self.config, self.recall()[1].of_store)
        if not (sign and self.database):
            return sign
        first, *rest = (line.replace("the store", self.title) for line in sign.evidence)
        if WIPED not in (sign.faults or ()):
            return sign._replace(evidence=[first, *rest])
        accept = step("If that was meant, run {snapshot}", snapshot_accept=True)
        return sign._replace(evidence=[f"{first.rstrip('.')}.", *rest], steps=[accept])

    def remedy(self, operation: str, **options: Value) -> Remedy:
        """Returns a command that leaves the host's other homes and profiles alone."""
        if self.config.alerting.playbook_command:
            options = {"hermes_home": self.config.home, "profiles": self.name, **options}
        return self.config.remedy(operation, **options)

    def reserve(self) -> int:
        return self._size(self.config.checks.disk_reserve, "disk_reserve")

    def cap(self) -> int:
        return self._size(self.config.snapshots.snapshot_max_size, "snapshot_max_size")

    def policy(self) -> Policy:
        limits = self.config.snapshots
        return Policy(limits.snapshot_keep, self.cap(), limits.increment_keep)

    def _size(self, value: str, setting: str) -> int:
        return quantities.size(value, setting, disk.total_bytes(os.path.dirname(self.store.path)))

    def disk_sign(self, headline: str, evidence: str, *steps: Step) -> Sign:
        return Sign(WARNING, headline, [evidence], self.config.on_host("du", "-xhd1", self.store.folder), steps=steps)

    def note_room(self, outcomes: dict[str, Outcome]) -> None:
        with self.edit() as (_, found):
            for job, outcome in outcomes.items():
                headline, reason = f"the {job} job was skipped for lack of room", outcome.get("no_space")
                reason = f"{self.title}: {reason}" if reason and self.database else reason
                found.note(DISK, job, self.disk_sign(headline, reason, *outcome.get("steps", ())) if reason else None)

    def send_notice(self, sign: Sign, topic: str = STORE) -> None:
        with self.config.memory.edit() as state:
            is_its_own = topic == STORE and not self.store.is_files
            key = self.within(state)[1].key if is_its_own else f"{topic}/{self.name}"
            problems.post(state["outbox"], self.config, NOTICE, key, self.name, sign, time.time())

    def begin(self, *jobs: str) -> None:
        with self.edit() as (notes, _):
            for job in jobs:
                notes["jobs"].setdefault(job, {})["started"] = time.time()

    def finish(self, job: str, outcome: Outcome) -> None:
        with self.edit() as (notes, found):
            record, now, failure = notes["jobs"].setdefault(job, {}), time.time(), outcome.get("error")
            record.update({"finished": now, "seconds": round(now - record.get("started", now), 2), "error": failure})
            record["failures"] = record.get("failures", 0) + 1 if failure else 0
            record["steps"] = steps = outcome.get("steps", []) if failure else []
            record["no_store"] = "no_store" in outcome
            if not outcome:
                record["succeeded"] = record.get("started", now)
            evidence = f"{job}, profile {self.label}: {failure}"
            remedy = self.config.on_host(*self.config.argv("run", job))
            failing = Sign(WARNING, f"the {job} job keeps failing", [evidence], remedy, steps=steps)
            found.note(JOBS, job, failing if record["failures"] >= FAILURES_TO_ALERT else None)


def find(config: Config, account: accounts.Account | None = None) -> list[Profile]:
    """Returns the profiles to watch. When root runs the jobs, it accesses the home with the Hermes user's rights."""
    account = account or (discovery.account_of(config.home) if _is_for_another(config) else accounts.current())
    wanted = _wanted(config)
    found: dict[str, Profile] = {}
    with account.acting():
        for name, folder in places.profiles(config.home, account).items():
            if not config.profiles or name in config.profiles:
                store = make(os.path.realpath(folder), account, wanted)
                found.setdefault(store.path, Profile(name, store, config.about(name), is_first=not found))
    return list(found.values())


def _wanted(config: Config) -> Wanted:
    # An upgrade of Hermes can move its interpreter, which is then looked for again.
    python = config.hermes_python if os.path.exists(config.hermes_python or "") else None
    return Wanted(
        python=python,
        last_python=config.hermes_python,
        work_dir=config.work_dir,
        snapshot_dir=config.snapshot_dir,
        offsite=config.repository,
    )


def _is_for_another(config: Config) -> bool:
    if accounts.current().uid:
        return False
    home, is_in_image = config.home, containers.IN_IMAGE.fullmatch(config.hermes_python or "")
    return bool(is_in_image or (os.path.isdir(home) and (os.stat(home).st_uid or routes.to(home).links)))


def follow_renames(config: Config, present: list[Profile]) -> None:
    """What is known of a profile goes with it to its new name, and is not held against another that takes the old."""

    def outdated(state: State) -> list[str]:
        known = ((name, notes.get("kept_as")) for name, notes in state["profiles"].items())
        return [name for name, its in known if its and names.get(its, None if name in names.values() else name) != name]

    # A profile that is a link is a home of its own, whose folder has the default profile's name.
    own = (each for each in present if homes.split_profile(each.store.folder) == (config.home, each.name))
    names = {each.store.location.name: each.name for each in own if each.store.folder != config.home}
    if not names or not outdated(config.memory.read()):
        return
    with config.memory.edit() as state:
        taken = {name: state["profiles"].pop(name) for name in outdated(state)}
        for name, notes in taken.items():
            Problems(state, name).drop_all()
            if notes["kept_as"] in names:
                for each in (notes, *notes.get("others", {}).values()):
                    each["jobs"].pop(HEALTH, None)  # it finds again what was wrong
                state["profiles"][names[notes["kept_as"]]] = notes
            else:
                _tell_gone(config, state, name, notes, present)


def forget_the_gone(config: Config, state: State, present: list[Profile]) -> None:
    """Stop watching deleted profiles, and send one notice each: only a person can say whether it was intended."""
    for name in state["profiles"].keys() - {each.name for each in present}:
        if not homes.hides_profiles(config.home):
            Problems(state, name).drop_all()
            _tell_gone(config, state, name, state["profiles"].pop(name), present)


def _tell_gone(config: Config, state: State, name: str, notes: Notes, present: list[Profile]) -> None:
    if not notes.get("had_store") or (config.profiles and name not in config.profiles):
        return
    how = "deleted, or has a name now that is not among those to watch" if config.profiles else "deleted"
    evidence, kept_as = [f"It was {how}. It is no longer watched."], notes.get("kept_as", name)
    if kept_as != homes.DEFAULT_PROFILE:
        home = present[0].store if present else make(config.home, accounts.current(), _wanted(config))
        evidence += [f"Its backups stay in {each} until you remove them." for each in home.folders_of_profile(kept_as)]
    sign = Sign(CRITICAL, "the profile is gone", evidence, config.remedy("health"))
    problems.post(state["outbox"], config, NOTICE, f"{STORE}/{name}", name, sign, time.time())


def forget_jobs_that_are_off(config: Config, state: State) -> None:
    """Clear the problems that disabled jobs reported, since nothing else would."""
    # The state of 0.2.0 can have problems of its job `lean`.
    off = {"lean", SNAPSHOT, INCREMENT, OFFSITE, FRESHNESS, HEAL} - config.schedule.every.keys()
    signs = [(topic, job) for job in off for topic in (DISK, JOBS)]
    needs = {AGE: {SNAPSHOT, FRESHNESS}, MOMENT: {INCREMENT, FRESHNESS}, OFFSITE: {OFFSITE}, MAINTENANCE: {OFFSITE}}
    needs[CAP] = {SNAPSHOT}
    signs += [(SNAPSHOTS, check) for check, jobs in needs.items() if off & jobs]
    for name, notes in state["profiles"].items():
        for found in (Problems(state, name, each) for each in ("", *notes.get("others", ()))):
            for topic, check in signs:
                found.note(topic, check, None)
            if INCREMENT in off:
                found.note_until_checked(INCREMENT, None)
