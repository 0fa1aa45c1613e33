"""The queue of undelivered alerts: one entry per alert and channel, kept until that channel has accepted it."""

from __future__ import annotations

import hashlib
import json
import syslog
import time
from collections.abc import Callable, Iterator, Sequence

from ..text import printable
from . import channels, message
from .formats import Alert, Failure, Queued
from .http import Undelivered

MOST_KEPT = 100  # for each channel
TRIES = 3
BACKOFF = 1.0
LONGEST_SLEEP, LONGEST_WAIT = 20.0, 3600.0
BUDGET = 90.0  # for each channel, in one run

_PRIORITY = {message.OK: syslog.LOG_NOTICE, message.WARNING: syslog.LOG_WARNING, message.CRITICAL: syslog.LOG_CRIT}


def log(line: str, severity: str = message.WARNING) -> None:
    syslog.openlog("statedb", syslog.LOG_PID, syslog.LOG_USER)
    syslog.syslog(_PRIORITY[severity], printable(line))


def post(outbox: list[Queued], alert: Alert, to: Sequence[channels.Channel]) -> None:
    """Queues the alert for each channel. It also goes to syslog at once, even if every channel fails."""
    log(message.text(alert).replace("\n", " | "), alert["severity"])
    for channel in to:
        waiting = [each for each in outbox if each["channel"] == channel["name"]]
        reminders = (each for each in waiting if each["alert"]["event"] == message.REMINDER)
        outdated = [each for each in reminders if each["alert"]["problem"] == alert["problem"]]
        for entry in outdated or waiting[: max(0, len(waiting) + 1 - MOST_KEPT)]:
            outbox.remove(entry)
        outbox.append({"channel": channel["name"], "alert": alert})


def deliver(outbox: list[Queued], channel: channels.Channel) -> Iterator[tuple[Queued, Failure | None]]:
    """Sends the channel's alerts in order. Yields each entry that was tried, with its failure or None."""
    settings = hashlib.sha256(json.dumps(channel, sort_keys=True).encode()).hexdigest()[:16]
    until = time.monotonic() + BUDGET
    for entry in [each for each in outbox if each["channel"] == channel["name"]]:
        # A recorded refusal or wait applies only while the channel's settings are unchanged.
        known = entry["failure"] if "failure" in entry and entry["failure"]["settings"] == settings else None
        if known and known["final"]:
            continue
        if time.monotonic() > until or (known and 0 < known["not_before"] - time.time() <= LONGEST_WAIT):
            return
        failure = send(channel, entry["alert"], until)
        if not failure:
            yield entry, None
            continue
        log(f"An alert could not be delivered to {channel['name']} ({failure}), and is kept.")
        not_before = time.time() + min(failure.wait or 0, LONGEST_WAIT)
        yield entry, {"reason": str(failure), "final": failure.final, "not_before": not_before, "settings": settings}
        if not failure.final:
            return


def record(outbox: list[Queued], tried: Queued, failure: Failure | None) -> None:
    """Records an attempt. A delivery also drops earlier refused alerts about that problem, which would now mislead."""
    for entry in [each for each in outbox if each["channel"] == tried["channel"]]:
        if entry["alert"]["id"] == tried["alert"]["id"]:
            if failure:
                entry["failure"] = failure
            else:
                outbox.remove(entry)
            return
        if not failure and entry["alert"]["problem"] == tried["alert"]["problem"]:
            outbox.remove(entry)


def send(channel: channels.Channel, alert: Alert, until: float) -> Undelivered | None:
    return persist(lambda: channels.KINDS[channel["type"]].send(channel, alert), until)


def persist(request: Callable[[], None], until: float) -> Undelivered | None:
    attempt = 0
    while True:
        try:
            request()
            return None
        except Undelivered as failure:
            pause = BACKOFF * 2**attempt if failure.wait is None else failure.wait
            attempt += 1
            if failure.final or attempt == TRIES or pause > min(LONGEST_SLEEP, until - time.monotonic()):
                return failure
            time.sleep(pause)
