"""Sends the alerts and the heartbeat, after a run or as a test."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..alerts import heartbeat, outbox
from ..alerts.channels import Channel
from ..alerts.message import NOTICE, OK, TEST, WARNING
from ..host import accounts, files, locks, processes, programs
from ..next_step import name_of, worded_by
from . import announcing, problems
from .config import WATCH, Config
from .formats import State
from .problems import JOBS, Sign

_HEARTBEAT_BUDGET = 15
_PAM_ENVIRONMENT = "/etc/environment"  # cron's jobs get it
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*(["']?)(.*?)\2[ \t]*$""", re.MULTILINE)
_OF_THE_NETWORK = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)")


def send_alerts(config: Config) -> None:
    memory, names = config.memory, {channel["name"] for channel in config.alerting.channels}
    with memory.edit() as state:
        if lost := state.pop("lost", None):
            evidence = [f"{lost}. Alerts that were waiting, and log lines since the last run, may have been missed."]
            sign = Sign(WARNING, "the watchdogs have lost their memory", evidence, config.remedy("health"))
            problems.post(state["outbox"], config, NOTICE, JOBS, ", ".join(config.profiles) or "all", sign, time.time())
        announcing.announce(state, config)
        state["outbox"] = waiting = [each for each in state["outbox"] if each["channel"] in names]
    if not waiting:
        return
    # One sender at a time, or two lanes would each send the same alert. A failure is read on the host.
    with locks.held(memory.lock("outbox"), patience=30) as held, worded_by(config.for_command()):
        if held:
            for channel in _routed(config):
                for entry, failure in outbox.deliver(memory.read()["outbox"], channel):
                    with memory.edit() as state:
                        outbox.record(state["outbox"], entry, failure)


def beat(config: Config) -> str | None:
    """Send the heartbeat. Success means that this host is watching and can alert. Returns the send error or None."""
    url = config.alerting.heartbeat_url
    if not url:
        return None
    state = config.memory.read()
    trouble = _trouble(config, state)
    failure = outbox.persist(
        lambda: heartbeat.send(url, trouble, config.alerting.route), time.monotonic() + _HEARTBEAT_BUDGET
    )
    reason = str(failure) if failure else None
    if reason:
        outbox.log(f"The heartbeat could not be sent ({reason}).")
    if reason != state.get("heartbeat_failure"):
        with config.memory.edit() as state:
            state["heartbeat_failure"] = reason
    return reason


def send_test(config: Config) -> dict[str, str | None]:
    """Send a test alert once, without queueing it. Returns the error or None for each channel and the heartbeat."""
    evidence = ["Nothing is wrong. A real alert names its evidence here."]
    sign = Sign(OK, "alerts reach this channel", evidence, config.remedy("health"))
    alert = problems.post([], config, TEST, TEST, ", ".join(config.profiles) or "all", sign, time.time())
    reasons: dict[str, str | None] = {}
    with environment(environment_of(config.scheduler, config.home)):
        for channel in _routed(config):
            failure = outbox.send(channel, alert, time.monotonic() + outbox.BUDGET)
            reasons[channel["name"]] = str(failure) if failure else None
        if config.alerting.heartbeat_url:
            reason = beat(config)
            reasons["heartbeat"] = reason and f"{reason} (see {name_of('heartbeat_url')})"
    return reasons


def _trouble(config: Config, state: State) -> str | None:
    if any(notes["jobs"].get(WATCH, {}).get("failures", 0) > 1 for notes in state["profiles"].values()):
        return "the watch job keeps failing"
    if state["outbox"]:
        return "an alert is undelivered"
    if not config.alerting.channels and problems.open_in(state):
        return "there is a problem, and no alert channel"
    return None


def _routed(config: Config) -> list[Channel]:
    """Add the route to each channel's settings, so that correcting the route retries the refused alerts."""
    return [{**channel, **config.alerting.route} for channel in config.alerting.channels]


def environment_of(scheduler: str, home: str) -> dict[str, str]:
    """Reproduces the scheduler's environment, since a test alert under a login's proxy or certificates proves nothing.
    Leaves out variables that cannot be read, so that a test cannot pass on a setting that the jobs may lack."""
    account = accounts.current()
    bare = {"HOME": account.home, "USER": account.name, "LOGNAME": account.name, "PATH": "/usr/bin:/bin"}
    if scheduler == "cron":
        crontab = programs.output_of(["crontab", "-l"], 30, **account.spawn_options())
        return {**bare, **_assigned(_read(_PAM_ENVIRONMENT)), **_assigned(crontab)}
    if scheduler == "systemd":
        options = account.spawn_options(XDG_RUNTIME_DIR=f"/run/user/{account.uid}")
        shown = programs.output_of(["systemctl", "--user", "show-environment"], 30, **options)
        # A value with a special character is shown as $'...'.
        return {**bare, **_assigned(shown.replace("=$'", "='"))}
    if scheduler == "hermes":
        pid = files.read_json(os.path.join(home, "gateway.pid")).get("pid")
        gateway = processes.describe(pid) if isinstance(pid, int) else None
        inherited = gateway.environment() if gateway and gateway.uid == account.uid else {}
        given = {**inherited, **_assigned(_read(os.path.join(home, ".env")))}
        # Hermes does not pass its secrets to a script, so keep only the network settings.
        return {**bare, **{name: value for name, value in given.items() if _OF_THE_NETWORK.fullmatch(name)}}
    return bare


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Replaces os.environ during the block, since urllib, OpenSSL and `hermes send` all read it."""
    before = dict(os.environ)
    os.environ.clear()
    try:
        os.environ.update(variables)
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _assigned(text: str) -> dict[str, str]:
    return {name: value for name, _, value in _ASSIGNMENT.findall(text)}


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
