"""The settings for one Hermes home's jobs: a record for each concern, all in one flat file in the jobs' folder."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import quantities, wording
from ..alerts.channels import Channel
from ..errors import BadSetting
from ..hermes import homes
from ..hermes.services import Controls
from ..host import accounts, files, records, restic
from ..host.restic_settings import StoredRepository
from ..process.worker import PROGRAM
from ..setting import declare, options_of
from .formats import ConfigFields
from .state_file import Memory

DEFAULT_PARENT = "~/.local/state/statedb"
CONFIG = "config.json"
FORMAT = 1

JOBS = ("watch", "health", "snapshot", "increment", "offsite", "freshness", "heal")
WATCH, HEALTH, SNAPSHOT, INCREMENT, OFFSITE, FRESHNESS, HEAL = JOBS
# A lane is a group of jobs run by one process. No lane waits for another, so freshness can see the others stop.
LANES = {
    "watch": (WATCH,),
    "copies": (HEALTH, SNAPSHOT),
    "increment": (INCREMENT,),
    "offsite": (OFFSITE,),
    "freshness": (FRESHNESS,),
    "heal": (HEAL,),
}
# These jobs cannot be run, even by hand, unless a rollout turns them on.
OPTIONAL = (OFFSITE, HEAL)
NEVER, LOSSLESS = "never", "lossless"
DAY = 86400

# The defaults from which a Schedule's `every` and `snapshot_at` are made. The others are declared in their records.
INTERVALS = {WATCH: "5m", HEALTH: "1h", INCREMENT: "1m", OFFSITE: "5m", FRESHNESS: "6h"}
TIMES = {**{f"{job}_every": every for job, every in INTERVALS.items()}, "snapshot_at": "02:00"}


def _share(value: object, name: str) -> str:
    """Validate a size but keep it as typed, since a percentage depends on each store's disk."""
    quantities.size(value, name, 0)
    return str(value)


def _cap(value: object, name: str) -> str:
    cap = "100%" if quantities.is_never(value) else _share(value, name)
    if not quantities.size(cap, name, 10**12):
        raise BadSetting(f"{name} leaves room for nothing. For no cap, give `none`.")
    return cap


def _duration_or_never(value: object, name: str) -> int | None:
    return None if quantities.is_never(value) else quantities.duration(value, name)


def _heal(value: object, name: str) -> str:
    if quantities.is_never(value):
        return NEVER
    if str(value).strip().lower() != LOSSLESS:
        raise BadSetting(f"{name} is {value!r}. Give {LOSSLESS} or {NEVER}.")
    return LOSSLESS


def _duration_or_zero(value: object, name: str) -> int:
    return 0 if re.fullmatch(r"0 ?[smhd]?", str(value).strip()) else quantities.duration(value, name)


@dataclass(frozen=True)
class Schedule:
    """The program decides what is due, in UTC, so time zones do not matter and a missed run is made up for."""

    every: dict[str, int]  # the interval of each enabled job
    snapshot_at: int
    watch_deadline: int = declare("2m", quantities.duration)
    job_deadline: int = declare("3h", quantities.duration)

    @property
    def tick(self) -> int:
        """How often the scheduler starts the program."""
        return min(map(self.pace, JOBS))

    def pace(self, job: str) -> int:
        """The longest tick that starts the job on time. It is also the pause before the job is tried again."""
        others = [seconds for each, seconds in self.every.items() if each not in (INCREMENT, OFFSITE)]
        times = [self.every.get(job, 0)] if job in (INCREMENT, OFFSITE) else [*others, self.snapshot_at]
        return 60 if any(seconds % 300 for seconds in times) else 300

    def period(self, job: str, at: float) -> int:
        """Returns the number of the period that `at` falls in. A job is due once in each period."""
        if job == SNAPSHOT:
            return int(at - self.snapshot_at) // DAY
        return int(at) // self.every[job]

    def next_snapshot(self, at: float) -> int:
        return (self.period(SNAPSHOT, at) + 1) * DAY + self.snapshot_at


@dataclass(frozen=True)
class Checking:
    disk_reserve: str = declare("500MB", _share)
    quick_above: int = declare("1GB", quantities.size)
    quiet_period: int = declare("15m", quantities.duration)
    ignored: list[str] = field(default_factory=list)  # patterns for the databases that are not checked
    acknowledged: list[str] = field(default_factory=list)  # the advisories that are not told


@dataclass(frozen=True)
class SnapshotLimits:
    snapshot_keep: int = declare(7, quantities.count)
    increment_keep: int = declare("7d", quantities.retention)
    snapshot_max_age: int = declare("48h", quantities.duration)
    snapshot_max_size: str = declare("25%", _cap)


@dataclass(frozen=True)
class Sending:
    """The copies off the host."""

    offsite: StoredRepository | None = field(default=None, repr=False)
    offsite_exclude: list[str] = field(default_factory=list)
    offsite_home_every: int = declare("1h", quantities.duration)
    offsite_max_age: int = declare("3h", quantities.duration)
    offsite_keep: int = declare("30d", quantities.retention)


@dataclass(frozen=True)
class SelfHealing:
    heal: str = declare(NEVER, _heal)
    heal_every: int = declare("24h", _duration_or_zero)
    granted: list[str] = field(default_factory=list)  # the system units that sudo lets the jobs stop and start
    stop_command: str | None = field(default=None, repr=False)
    start_command: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Alerting:
    host: str
    playbook_command: str = "ansible-playbook"  # empty on a host that has no workstation
    program: str | None = None  # the statedb command that is installed on such a host
    remind_every: int | None = declare("6h", _duration_or_never)
    channels: list[Channel] = field(default_factory=list, repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)
    route: dict[str, str] = field(default_factory=dict, repr=False)
    metrics_file: str | None = None


class Remedy(NamedTuple):
    """What to run about a problem."""

    command: str  # as an alert gives it
    operation: str | None = None  # None if the command is for the host


@dataclass(frozen=True)
class Config:
    """Times are in seconds. A field that is kept out of its record's repr is a secret."""

    home: str
    user: str
    schedule: Schedule
    checks: Checking
    snapshots: SnapshotLimits
    sending: Sending
    healing: SelfHealing
    alerting: Alerting
    profiles: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    snapshot_dir: str | None = None
    work_dir: str | None = None
    hermes_python: str | None = None
    python: str = "python3"
    release: str | None = None
    scheduler: str = "cron"
    folder: str = ""  # holds the program, the config file and the state file
    profile: str | None = None  # the one that its commands name. It is not stored.

    @property
    def name(self) -> str:
        return os.path.basename(self.folder)

    @property
    def path(self) -> str:
        return os.path.join(self.folder, CONFIG)

    @property
    def memory(self) -> Memory:
        return Memory(self.folder)

    @property
    def controls(self) -> Controls:
        return Controls(self.units, self.healing.stop_command, self.healing.start_command, self.healing.granted)

    @property
    def repository(self) -> restic.ResticSettings | None:
        return restic.ResticSettings(**self.sending.offsite) if self.sending.offsite else None

    @property
    def written_at(self) -> float:
        """When a rollout last changed the settings."""
        status = files.status_of(self.path)
        return status.st_mtime if status else 0

    def argv(self, *words: str) -> list[str]:
        return [self.python, "-I", os.path.join(self.folder, PROGRAM), *words]

    def about(self, profile: str) -> Config:
        return dataclasses.replace(self, profile=profile)

    def remedy(self, operation: str, **options: wording.Value) -> Remedy:
        if not self.alerting.playbook_command:
            return self.on_host(*shlex.split(self.command_line(operation, options)))
        line = wording.playbook(self.alerting.playbook_command, operation, self.alerting.host)
        return Remedy(wording.ForPlaybooks(line).operation(wording.AGAIN, options), operation)

    def command_line(self, operation: str, options: wording.Options) -> str:
        """Returns what does on the host what a playbook does from the workstation."""
        line = self.for_command().operation("backup" if operation == "maintenance" else operation, options)
        return line[1:-1] if line else shlex.join(self.argv("run"))

    def on_host(self, *argv: str) -> Remedy:
        return Remedy(f"{shlex.join(argv)}  # on the host, as {self.user}")

    def at_workstation(self, operation: str = "recover") -> wording.Wording:
        """The wording for alerts."""
        if self.alerting.playbook_command:
            return wording.ForPlaybooks(again=self.remedy(operation).command)
        return self.for_command()._replace(again=shlex.split(self.command_line(operation, {})))

    def for_command(self, profile: str | None = None) -> wording.ForCommand:
        """The wording for someone on the host."""
        own = homes.split_profile(self.home)[1]
        name = profile or self.profile or own
        folder = self.home if name == own else os.path.join(self.home, "profiles", os.path.basename(name))
        # The zipapp is still there when the environment that had the command is gone.
        installed = self.alerting.program
        program = [installed] if installed and os.access(installed, os.X_OK) else self.argv()
        return wording.ForCommand(program, [folder], [*program, "heal", folder], config=self.path)

    def as_stored(self) -> dict[str, object]:
        flat = {name: value for record in (self, *map(vars(self).get, PARTS)) for name, value in vars(record).items()}
        unstored = (*PARTS, "folder", "profile")
        return {"format": FORMAT, **{name: value for name, value in flat.items() if name not in unstored}}

    def changed(self, **settings: object) -> Config:
        return of({**self.as_stored(), "folder": self.folder, **settings})


PARTS = {
    "schedule": Schedule,
    "checks": Checking,
    "snapshots": SnapshotLimits,
    "sending": Sending,
    "healing": SelfHealing,
    "alerting": Alerting,
}
OPTIONS = {
    **{name: {"type": "raw", "default": value} for name, value in TIMES.items()},
    **{name: option for record in PARTS.values() for name, option in options_of(record).items()},
}


def of(settings: Mapping[str, object]) -> Config:
    """Sorts flat settings into their records. One that an earlier release did not store gets its default."""

    def made(record: Any, given: Mapping[str, object]) -> Any:
        return record(**{each.name: given[each.name] for each in dataclasses.fields(record) if each.name in given})

    config: Config = made(Config, {**settings, **{name: made(record, settings) for name, record in PARTS.items()}})
    return config


def read(path: str) -> Config | None:
    """Returns None if the file is missing. Raises BadRecord if it cannot be read."""
    content = records.read(path, ConfigFields, FORMAT)
    if content is None:
        return None
    every = {job: seconds for job, seconds in content["every"].items() if job in JOBS}  # 0.2.0 had the job `lean`
    return of({**content, "every": every, "folder": os.path.dirname(os.path.abspath(path))})


class JobsFolder(NamedTuple):
    path: str
    runner: accounts.Account  # runs the jobs, and may have written anything that is in the folder

    def read(self) -> Config | None:
        with self.runner.acting():
            return read(os.path.join(self.path, CONFIG))


def folder_of(home: str, account: accounts.Account, parent: str | None) -> JobsFolder:
    above = os.path.normpath(account.expand((parent or DEFAULT_PARENT).strip()))
    return JobsFolder(os.path.join(above, homes.label(home, account)), account)


def roots_folder_of(home: str, parent: str | None) -> JobsFolder:
    """Returns the folder for jobs run by root, as for a container. No other user may be able to write to it."""
    root = accounts.by_uid(0)
    wanted = folder_of(home, root, parent)
    return wanted if accounts.is_roots_alone(wanted.path) else folder_of(home, root, None)


def visible_folders(home: str, account: accounts.Account, parent: str | None) -> list[JobsFolder]:
    """Returns each folder in which this process could find the jobs of an account's home."""
    own = folder_of(home, account, parent)
    return [roots_folder_of(home, parent), own] if accounts.is_root() else [own]
