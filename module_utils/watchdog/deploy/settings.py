"""Makes the jobs' config from the operator's variables, and those from a config.
Every value is checked here, before any change."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ... import quantities
from ...alerts import channels, heartbeat
from ...errors import BadSetting
from ...next_step import name_of, step
from ...setting import options_of, values_for
from .. import config as configs
from ..config import DAY, HEAL, HEALTH, INTERVALS, LOSSLESS, NEVER, OFFSITE, SNAPSHOT, TIMES, WATCH, Config

Variables = Mapping[str, Any]  # the module's options, whose types its argument spec declares and checks


def parse(given: Variables, **facts: object) -> Config:
    """`facts` are the fields that are found on the host, or need no check."""
    values = {**TIMES, **{name: value for name, value in given.items() if value is not None}}
    declared = {name: value for part in configs.PARTS.values() for name, value in values_for(part, values).items()}
    every = _intervals(values, has_repository=bool(facts.get("offsite")))
    settings: dict[str, object] = {"snapshot_at": 0}
    if SNAPSHOT in every:
        settings["snapshot_at"] = quantities.time_of_day(values["snapshot_at"], name_of("snapshot_at"))
    if declared.get("heal") == LOSSLESS:
        every.update({WATCH: 60, HEAL: 60})
    to = channels.parse(values.get("alerts", ()))
    settings.update(
        every=every,
        **{name: values.get(name) for name in ("stop_command", "start_command")},
        channels=[
            {**each, "python": facts.get("hermes_python")} if each["type"] == channels.HERMES else each for each in to
        ],
        heartbeat_url=_heartbeat_url(values, str(facts["host"]), os.path.basename(str(facts.get("folder", "")))),
        route=_route(values),
        scheduler=values.get("scheduler", Config.scheduler),
    )
    config = configs.of({**declared, **settings, **facts})
    _require_reachable_ages(config, values)
    return config


def variables_of(config: Config) -> dict[str, object]:
    """Returns the variables from which the installer makes this config again."""
    stored, every, alerting = config.as_stored(), config.schedule.every, config.alerting
    intervals = {job: every.get(job) for job in INTERVALS if job != OFFSITE or config.repository}
    if HEAL in every:
        del intervals[WATCH]  # healing has set it
    at = config.schedule.snapshot_at
    amounts = {name: stored[name] for part in configs.PARTS.values() for name in options_of(part)}
    amounts.update({f"{job}_every": seconds for job, seconds in intervals.items()})
    same = ("scheduler", "profiles", "offsite_exclude", "stop_command", "start_command", "heartbeat_url")
    return {
        **{name: _as_typed(name, amount) for name, amount in amounts.items()},
        **{name: stored[name] for name in (*same, "snapshot_dir", "work_dir", "playbook_command", "program")},
        "snapshot_at": f"{at // 3600:02}:{at // 60 % 60:02}" if SNAPSHOT in every else NEVER,
        "alerts": [
            {name: value for name, value in each.items() if name not in ("name", "python")}
            for each in alerting.channels
        ],
        "host_name": alerting.host,
        "services": config.units,
        "health_ignore": config.checks.ignored,
        "acknowledge": config.checks.acknowledged,
        "offsite": config.repository,
        "proxy_url": alerting.route.get("proxy"),
        "no_proxy": alerting.route.get("no_proxy", "").split(","),
        "ca_file": alerting.route.get("ca_file"),
        "metrics_dir": alerting.metrics_file and os.path.dirname(alerting.metrics_file),
        "watchdog_dir": os.path.dirname(config.folder),
    }


def _as_typed(name: str, amount: object) -> str:
    """A stored number has the unit that the setting's default is converted to: seconds, bytes or none."""
    default = str(configs.OPTIONS[name]["default"])
    if not isinstance(amount, int) or default.isdecimal():
        return NEVER if amount is None else str(amount)
    return f"{amount}B" if default.endswith("B") else f"{amount}s"


def _intervals(values: Variables, *, has_repository: bool) -> dict[str, int]:
    every = {}
    for job in INTERVALS:
        value, name = values[f"{job}_every"], name_of(f"{job}_every")
        if job in (WATCH, HEALTH) or not quantities.is_never(value):
            every[job] = quantities.duration(value, name)
            if every[job] % 60:
                raise BadSetting(f"{name} is {value!r}, and schedulers count in minutes. Give 1m or a multiple of it.")
    if not has_repository:
        every.pop(OFFSITE, None)
    if str(values["snapshot_at"]) == "0" or not quantities.is_never(values["snapshot_at"]):
        every[SNAPSHOT] = DAY
    return every


def _require_reachable_ages(config: Config, values: Variables) -> None:
    every, sending = config.schedule.every, config.sending
    if SNAPSHOT in every and config.snapshots.snapshot_max_age <= DAY:
        raise BadSetting(
            f"{name_of('snapshot_max_age')} is {values['snapshot_max_age']!r}, so a daily snapshot would be stale "
            "every day. Give more than 24h."
        )
    if OFFSITE in every and sending.offsite_max_age <= sending.offsite_home_every + every[OFFSITE]:
        raise BadSetting(
            f"{name_of('offsite_max_age')} would be passed between two copies of an idle home.",
            step("Give more than {offsite_home_every} and {offsite_every} together."),
        )


def _heartbeat_url(values: Variables, host: str, home: str) -> str | None:
    url = heartbeat.url_for(str(values.get("heartbeat_url", "")).strip(), host, home)
    if not url:
        return None
    channels.require_url(url, name_of("heartbeat_url"))
    if re.search(r"\{\w+\}", url):
        raise BadSetting(f"{name_of('heartbeat_url')} has an unknown placeholder. It can have {{host}} and {{home}}.")
    return url


def _route(values: Variables) -> dict[str, str]:
    proxy, ca_file = (str(values.get(name, "")).strip() for name in ("proxy_url", "ca_file"))
    if proxy:
        # Python speaks plain HTTP to a proxy whatever the scheme, and tunnels https through it.
        if not proxy.startswith("http://"):
            raise BadSetting(f"{name_of('proxy_url')} must start with http://, also for alerts that go out by https.")
        channels.require_url(proxy, name_of("proxy_url"))
    if ca_file:
        _require_certificates(ca_file, name_of("ca_file"))
    direct = (name.strip().lstrip("*.").lower() for name in values.get("no_proxy", ()))
    route = {"proxy": proxy, "no_proxy": ",".join(filter(None, direct)), "ca_file": ca_file}
    return {name: value for name, value in route.items() if value}


def _require_certificates(path: str, name: str) -> None:
    import ssl  # a Python can be built without it

    if not os.path.isabs(path):
        raise BadSetting(f"{name} is {path!r}. Give the full path of a file on the host.")
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        message = f"{name} is {path}, which cannot be loaded: {error.strerror}. Name a PEM file on the host."
        raise BadSetting(message) from None
