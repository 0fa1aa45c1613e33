"""What leaves the host after a run: alerts, the heartbeat and the metrics."""

from __future__ import annotations

import time
from urllib.parse import urlsplit

from ..alerts import http, outbox
from ..alerts.message import OK, TEST, WARNING
from ..host import locks
from . import metrics, problems
from .config import WATCH, Config
from .memory import Memory
from .problems import JOBS, Problems, Sign
from .profiles import Profile

_HEARTBEAT_BUDGET = 15


def send_alerts(config: Config, memory: Memory) -> None:
    names = {channel["name"] for channel in config.channels}
    with memory.edit() as state:
        problems.announce(state, config)
        state["outbox"] = waiting = [each for each in state["outbox"] if each["channel"] in names]
    if not waiting:
        return
    # One sender at a time, or two lanes would each send the same alert.
    with locks.held(memory.lock("outbox"), patience=30) as held:
        for channel in config.channels if held else ():
            for entry, failure in outbox.deliver(memory.read()["outbox"], channel):
                with memory.edit() as state:
                    outbox.record(state["outbox"], entry, failure)


def write_metrics(config: Config, memory: Memory, profiles: list[Profile]) -> None:
    with memory.edit() as state:
        sign = None
        try:
            if config.metrics_file:
                metrics.write(config, state, profiles)
        except OSError as error:
            evidence = [f"{config.metrics_file}: {error.strerror}"]
            sign = Sign(WARNING, "the metrics cannot be written", evidence, config.playbook("watchdogs"))
        for profile in profiles[:1]:
            Problems(state, profile.name).note(JOBS, "metrics", sign)
        problems.announce(state, config)


def beat(config: Config, memory: Memory) -> None:
    """Success says that this host watches, and could tell someone."""
    if not config.heartbeat_url:
        return
    state = memory.read()
    blind = any(notes["jobs"].get(WATCH, {}).get("failures", 0) > 1 for notes in state["profiles"].values())
    unheard = state["outbox"] or (not config.channels and any(problems.standing(state)))
    url = urlsplit(config.heartbeat_url)
    target = url._replace(path=url.path.rstrip("/") + "/fail") if blind or unheard else url
    failure = outbox.persist(lambda: http.request(target.geturl(), None), time.monotonic() + _HEARTBEAT_BUDGET)
    if failure:
        outbox.log(f"The heartbeat could not be sent ({failure}).")


def send_test(config: Config) -> dict[str, str | None]:
    """For each channel, why the test did not arrive, or None. It is not kept."""
    evidence = ["Nothing is wrong. A real alert names its evidence here."]
    sign = Sign(OK, "alerts reach this channel", evidence, config.playbook("health"))
    alert = problems.compose(config, TEST, TEST, ", ".join(config.profiles) or "all", sign, time.time())
    outbox.post([], alert, [])
    failures = {each["name"]: outbox.send(each, alert, time.monotonic() + outbox.BUDGET) for each in config.channels}
    return {name: str(failure) if failure else None for name, failure in failures.items()}
