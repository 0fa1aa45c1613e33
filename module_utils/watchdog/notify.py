"""Sends the alerts and the heartbeat, and writes the metrics, after a run."""

from __future__ import annotations

import time

from ..alerts import environment, heartbeat, outbox
from ..alerts.channels import Channel
from ..alerts.message import NOTICE, OK, TEST, WARNING
from ..host import locks
from ..next_step import name_of, worded_by
from . import metrics, problems
from .config import WATCH, Config
from .formats import State
from .problems import JOBS, Problems, Sign
from .profiles import Profile
from .state_file import Memory

HEARTBEAT = "heartbeat"

_HEARTBEAT_BUDGET = 15


def send_alerts(config: Config, memory: Memory) -> None:
    names = {channel["name"] for channel in config.alerting.channels}
    with memory.edit() as state:
        lost = state.pop("lost", None)
        if lost:
            evidence = [f"{lost}. Alerts that were waiting, and log lines since the last run, may have been missed."]
            sign = Sign(WARNING, "the watchdogs have lost their memory", evidence, config.remedy("health"))
            problems.post(state, config, NOTICE, JOBS, ", ".join(config.profiles) or "all", sign, time.time())
        problems.announce(state, config)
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


def write_metrics(config: Config, memory: Memory, profiles: list[Profile]) -> None:
    with memory.edit() as state:
        sign = None
        try:
            if config.alerting.metrics_file:
                metrics.write(config, state, profiles)
        except OSError as error:
            evidence = [f"{config.alerting.metrics_file}: {error.strerror}"]
            sign = Sign(WARNING, "the metrics cannot be written", evidence, config.remedy("watchdogs"))
        for profile in profiles[:1]:
            Problems(state, profile.name).note(JOBS, "metrics", sign)
        problems.announce(state, config)


def beat(config: Config, memory: Memory) -> str | None:
    """Send the heartbeat. Success means that this host is watching and can alert. Returns the send error or None."""
    url = config.alerting.heartbeat_url
    if not url:
        return None
    state = memory.read()
    trouble = _trouble(config, state)
    failure = outbox.persist(
        lambda: heartbeat.send(url, trouble, config.alerting.route), time.monotonic() + _HEARTBEAT_BUDGET
    )
    reason = str(failure) if failure else None
    if reason:
        outbox.log(f"The heartbeat could not be sent ({reason}).")
    if reason != state.get("heartbeat_failure"):
        with memory.edit() as state:
            state["heartbeat_failure"] = reason
    return reason


def send_test(config: Config) -> dict[str, str | None]:
    """Send a test alert once, without queueing it. Returns the error or None for each channel and the heartbeat."""
    evidence = ["Nothing is wrong. A real alert names its evidence here."]
    sign = Sign(OK, "alerts reach this channel", evidence, config.remedy("health"))
    alert = problems.compose(config, TEST, TEST, ", ".join(config.profiles) or "all", sign, time.time())
    outbox.post([], alert, [])
    reasons: dict[str, str | None] = {}
    with environment.replaced_by(environment.of(config.setup.scheduler, config.home)):
        for channel in _routed(config):
            failure = outbox.send(channel, alert, time.monotonic() + outbox.BUDGET)
            reasons[channel["name"]] = str(failure) if failure else None
        if config.alerting.heartbeat_url:
            reason = beat(config, Memory(config.folder))
            reasons[HEARTBEAT] = reason and f"{reason} (see {name_of('heartbeat_url')})"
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
