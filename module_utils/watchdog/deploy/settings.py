"""Makes the jobs' config from the inventory's variables. Every value is checked here, before any change."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ... import quantities
from ...alerts import channels, heartbeat
from ...errors import BadSetting
from ...next_step import name_of, step
from ...setting import values_for
from .. import config as configs
from ..config import DAY, HEAL, HEALTH, INTERVALS, LOSSLESS, OFFSITE, SNAPSHOT, TIMES, WATCH, Config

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
        settings.update({name: values.get(name) for name in ("stop_command", "start_command")})
    to = channels.parse(values.get("alerts", ()))
    settings.update(
        every=every,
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
