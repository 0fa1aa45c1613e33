"""The settings for one Hermes home's jobs: parsed from the inventory, saved to a file, and read by each run."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import quantities
from ..alerts import channels, heartbeat
from ..alerts.channels import Channel
from ..errors import StatedbError
from ..hermes.services import Controls
from ..host import files, records, restic
from ..host.records import BadRecord
from ..process.worker import PROGRAM
from ..setting import declare, options_of, values_for
from .formats import ConfigFields
from .paths import CONFIG

FORMAT = 1

JOBS = ("watch", "health", "lean", "snapshot", "increment", "offsite", "freshness", "heal")
WATCH, HEALTH, LEAN, SNAPSHOT, INCREMENT, OFFSITE, FRESHNESS, HEAL = JOBS
# A lane is a group of jobs run by one process. No lane waits for another, so freshness can see the others stop.
LANES = {
    "watch": (WATCH,),
    "copies": (HEALTH, LEAN, SNAPSHOT),
    "increment": (INCREMENT,),
    "offsite": (OFFSITE,),
    "freshness": (FRESHNESS,),
    "heal": (HEAL,),
}
# These jobs have no lane unless the variable turns them on.
OPTIONAL = {OFFSITE: "statedb_offsite", HEAL: "statedb_heal"}
NEVER, LOSSLESS = "never", "lossless"
DAY = 86400

# The settings from which `Config.every` is made. The others are declared in Config.
_EVERY = {WATCH: "5m", HEALTH: "1h", LEAN: "1h", INCREMENT: "1m", OFFSITE: "5m", FRESHNESS: "6h"}
SCHEDULE = {**{f"{job}_every": every for job, every in _EVERY.items()}, "snapshot_at": "02:00"}


def _share(value: object, name: str) -> str:
    """Validate a size but keep it as typed, since a percentage depends on each store's disk."""
    quantities.size(value, name, 0)
    return str(value)


def _cap(value: object, name: str) -> str:
    cap = "100%" if quantities.is_never(value) else _share(value, name)
    if not quantities.size(cap, name, 10**12):
        raise StatedbError(f"{name} leaves room for nothing. For no cap, give `none`.", code="bad_setting")
    return cap


def _duration_or_never(value: object, name: str) -> int | None:
    return None if quantities.is_never(value) else quantities.duration(value, name)


def _heal(value: object, name: str) -> str:
    if quantities.is_never(value):
        return NEVER
    if str(value).strip().lower() != LOSSLESS:
        raise StatedbError(f"{name} is {value!r}. Give {LOSSLESS} or {NEVER}.", code="bad_setting")
    return LOSSLESS


def _duration_or_zero(value: object, name: str) -> int:
    return 0 if re.fullmatch(r"0 ?[smhd]?", str(value).strip()) else quantities.duration(value, name)


@dataclass
class Config:
    """Times are in seconds."""

    home: str
    user: str
    host: str
    every: dict[str, int]  # the interval of each enabled job
    snapshot_at: int
    snapshot_keep: int = declare(7, quantities.count)
    lean_keep: int = declare(24, quantities.count)
    increment_keep: int = declare("7d", quantities.retention)
    snapshot_max_age: int = declare("48h", quantities.duration)
    snapshot_max_size: str = declare("25%", _cap)
    disk_reserve: str = declare("500MB", _share)
    quick_above: int = declare("1GB", quantities.size)
    watch_deadline: int = declare("2m", quantities.duration)
    job_deadline: int = declare("3h", quantities.duration)
    remind_every: int | None = declare("6h", _duration_or_never)
    quiet_period: int = declare("15m", quantities.duration)
    offsite_home_every: int = declare("1h", quantities.duration)
    offsite_max_age: int = declare("3h", quantities.duration)
    offsite_keep: int = declare("30d", quantities.retention)
    heal: str = declare(NEVER, _heal)
    heal_every: int = declare("24h", _duration_or_zero)
    offsite_exclude: list[str] = field(default_factory=list)
    offsite: dict[str, Any] | None = field(default=None, repr=False)  # the fields of restic.Settings
    playbook_command: str = "ansible-playbook"
    profiles: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    granted: list[str] = field(default_factory=list)  # the system units that sudo lets the jobs stop and start
    stop_command: str | None = field(default=None, repr=False)
    start_command: str | None = field(default=None, repr=False)
    ignored: list[str] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list, repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)
    route: dict[str, str] = field(default_factory=dict, repr=False)
    scheduler: str = "cron"
    metrics_file: str | None = None
    snapshot_dir: str | None = None
    work_dir: str | None = None
    hermes_python: str | None = None
    python: str = "python3"
    release: str | None = None  # the collection release that installed the jobs
    folder: str = ""  # holds the program, the config file and the state file

    @property
    def name(self) -> str:
        return os.path.basename(self.folder)

    @property
    def lanes(self) -> dict[str, tuple[str, ...]]:
        """The lanes that the scheduler is to start."""
        return {lane: jobs for lane, jobs in LANES.items() if lane not in OPTIONAL or lane in self.every}

    @property
    def controls(self) -> Controls:
        return Controls(self.units, self.stop_command, self.start_command, self.granted)

    @property
    def repository(self) -> restic.Settings | None:
        return restic.Settings(**self.offsite) if self.offsite else None

    @property
    def written_at(self) -> float:
        """When a rollout last changed the settings."""
        status = files.status_of(os.path.join(self.folder, CONFIG))
        return status.st_mtime if status else 0

    def tick(self, lane: str) -> int:
        """How often the scheduler starts a lane. The program decides what is due, in UTC, so time zones do not matter
        and a missed run is made up for."""
        others = [seconds for job, seconds in self.every.items() if job not in (INCREMENT, OFFSITE)]
        times = [self.every.get(lane, 0)] if lane in (INCREMENT, OFFSITE) else [*others, self.snapshot_at]
        return 60 if any(seconds % 300 for seconds in times) else 300

    def period(self, job: str, at: float) -> int:
        """Returns the number of the period that `at` falls in. A job is due once in each period."""
        if job == SNAPSHOT:
            return int(at - self.snapshot_at) // DAY
        return int(at) // self.every[job]

    def playbook(self, name: str) -> str:
        return f"{self.playbook_command} hermes_ops.statedb.{name} --limit {shlex.quote(self.host)}"

    def argv(self, *words: str) -> list[str]:
        return [self.python, "-I", os.path.join(self.folder, PROGRAM), *words]

    def on_host(self, *argv: str) -> str:
        return f"{shlex.join(argv)}  # on the host, as {self.user}"

    def as_dict(self) -> dict[str, object]:
        return {"format": FORMAT, **{name: value for name, value in vars(self).items() if name != "folder"}}


OPTIONS = {**{name: {"type": "raw", "default": value} for name, value in SCHEDULE.items()}, **options_of(Config)}


def load(path: str) -> Config:
    advice = "Run this as the user of the jobs, name the file with --config, or run hermes_ops.statedb.watchdogs."
    try:
        config = read(path)
    except BadRecord as error:
        raise StatedbError(f"{error}. {advice}", code=error.code) from None
    if not config:
        raise StatedbError(f"{path} is missing. {advice}", code="no_config")
    return config


def read(path: str) -> Config | None:
    """Returns None if the file is missing. Raises BadRecord if it cannot be read."""
    content = records.read(path, ConfigFields, FORMAT)
    if content is None:
        return None
    known = {each.name for each in dataclasses.fields(Config)}
    settings: dict[str, Any] = {name: value for name, value in content.items() if name in known}
    return Config(**{**settings, "folder": os.path.dirname(os.path.abspath(path))})


def parse(given: Mapping[str, Any], **facts: Any) -> Config:
    """`given` has the inventory's variables without their prefix. Every value is checked here, before any change."""
    values = {**SCHEDULE, **{name: value for name, value in given.items() if value is not None}}
    every = {
        job: _interval(values[f"{job}_every"], f"statedb_{job}_every")
        for job in _EVERY
        if job in (WATCH, HEALTH) or not quantities.is_never(values[f"{job}_every"])
    }
    if not facts.get("offsite"):
        every.pop(OFFSITE, None)
    daily = str(values["snapshot_at"]) == "0" or not quantities.is_never(values["snapshot_at"])
    config = Config(
        every={**every, SNAPSHOT: DAY} if daily else every,
        snapshot_at=quantities.time_of_day(values["snapshot_at"], "statedb_snapshot_at") if daily else 0,
        channels=channels.parse(given.get("alerts") or []),
        route=_route(values),
        scheduler=values.get("scheduler", Config.scheduler),
        **values_for(Config, values),
        **facts,
    )
    if config.heal == LOSSLESS:
        config.every.update({WATCH: 60, HEAL: 60})
    pattern = str(values.get("heartbeat_url", "")).strip()
    if pattern:
        config.heartbeat_url = heartbeat.url_for(pattern, config.host, config.name)
        channels.require_url(config.heartbeat_url, "statedb_heartbeat_url")
        if re.search(r"\{\w+\}", config.heartbeat_url):
            raise StatedbError(
                "statedb_heartbeat_url has an unknown placeholder. It can have {host} and {home}.", code="bad_setting"
            )
    if daily and config.snapshot_max_age <= DAY:
        raise StatedbError(
            f"statedb_snapshot_max_age is {values['snapshot_max_age']!r}, so a daily snapshot would be stale "
            "every day. Give more than 24h.",
            code="bad_setting",
        )
    if OFFSITE in every and config.offsite_max_age <= config.offsite_home_every + every[OFFSITE]:
        raise StatedbError(
            "statedb_offsite_max_age would be passed between two copies of an idle home. Give more than "
            "statedb_offsite_home_every and statedb_offsite_every together.",
            code="bad_setting",
        )
    return config


def _route(values: dict[str, Any]) -> dict[str, str]:
    proxy, ca_file = (str(values.get(name, "")).strip() for name in ("proxy_url", "ca_file"))
    if proxy:
        # Python speaks plain HTTP to a proxy whatever the scheme, and tunnels https through it.
        if not proxy.startswith("http://"):
            raise StatedbError(
                "statedb_proxy_url must start with http://, also for alerts that go out by https.", code="bad_setting"
            )
        channels.require_url(proxy, "statedb_proxy_url")
    if ca_file:
        _require_certificates(ca_file)
    direct = (name.strip().lstrip("*.").lower() for name in values.get("no_proxy", ()))
    route = {"proxy": proxy, "no_proxy": ",".join(filter(None, direct)), "ca_file": ca_file}
    return {name: value for name, value in route.items() if value}


def _require_certificates(path: str) -> None:
    import ssl  # too slow to import for every job

    if not os.path.isabs(path):
        raise StatedbError(
            f"statedb_ca_file is {path!r}. Give the full path of a file on the host.", code="bad_setting"
        )
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise StatedbError(
            f"statedb_ca_file is {path}, which cannot be loaded: {error.strerror}. Name a PEM file on the host.",
            code="bad_setting",
        ) from None


def _interval(value: Any, name: str) -> int:
    seconds = quantities.duration(value, name)
    if seconds % 60:
        raise StatedbError(
            f"{name} is {value!r}, and schedulers count in minutes. Give 1m or a multiple of it.", code="bad_setting"
        )
    return seconds
