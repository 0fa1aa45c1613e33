"""Events from Hermes' own logs. Only times and phrases that are listed here are taken, never a line."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice

from ..catalog.formats import DISK_FULL, HERMES, UPGRADE
from ..dates import text_of
from ..hermes import logs, signatures
from .formats import Event
from .telling import COMPLAINT, IO_ERROR, KILLED

_MOST_BYTES = 2 << 20  # the size at which Hermes rotates errors.log
_MOST_ERRORS = 1000
_GIVES_UP_WITHIN = 30  # seconds, for a gateway that finds another one running

_OF_CAUSE = {"disk I/O error": IO_ERROR, "database or disk is full": DISK_FULL, "No space left on device": DISK_FULL}
_FORCED = re.compile(
    rb"^([\d-]{10} [\d:]{8})\S* (?:WARNING|CRITICAL)(?: \[[^\]\n]*\])? gateway\.\w+: "
    rb"(?:Old gateway \(PID \d+\) did not exit after SIGTERM|Shutdown watchdog fired)",
    re.MULTILINE,
)
_UPDATE = re.compile(rb"^=== hermes update started ([\d-]{10}T[\d:]{8}) ===", re.MULTILINE)
_LIFE = re.compile(rb'^\{"ts": "([^"\n]{20,40})", "tag": "([\w.]+)", "pid": (\d+)', re.MULTILINE)


def read(folder: str, start: float) -> tuple[list[Event], list[str]]:
    """Returns the events, and what could not be read. Call it with the Hermes user's rights."""
    folder, found, gaps = os.path.join(folder, signatures.LOG_FOLDER), list[Event](), {}
    try:
        for tail in logs.tails(folder, signatures.ERROR_LOG, start, _MOST_BYTES):
            hits = list(islice(logs.hits(_from(start, tail), signatures.ERROR_LOG), _MOST_ERRORS))
            found += _errors(tail, hits)
            if len(hits) == _MOST_ERRORS:
                gaps["flood"] = f"after {_MOST_ERRORS:,} errors in one file, the rest of it was skipped"
            first = logs.STAMP.search(tail.lines)
            if tail.follows_a_gap and first and tail.time_of(first[0]) > start:
                gaps["start"] = f"lines from before {text_of(tail.time_of(first[0]))} are rotated away or too far back"
        for tail in logs.tails(folder, "update.log", start, _MOST_BYTES):
            times = map(tail.time_of, _UPDATE.findall(tail.lines))
            found += (Event(at=at, kind=UPGRADE, subject=HERMES, message="`hermes update` was run") for at in times)
        for tail in logs.tails(folder, "gateway-exit-diag.log", start, _MOST_BYTES):
            found += _vanished_gateways(tail.lines)
    except OSError as error:
        return found, [f"Hermes' logs in {folder}: {error.strerror}"]
    return found, [f"Hermes' {signatures.ERROR_LOG}: {gap}" for gap in gaps.values()]


def _from(start: float, tail: logs.Tail) -> bytes:
    oldest = time.strftime(logs.STAMP_FORMAT, time.gmtime(start + tail.zone)).encode()
    return next((tail.lines[each.start() :] for each in logs.STAMP.finditer(tail.lines) if each[0] >= oldest), b"")


def _errors(tail: logs.Tail, hits: list[logs.Hit]) -> Iterator[Event]:
    for hit in hits:
        phrase = hit.cause if hit.cause in _OF_CAUSE else hit.signature
        if signatures.SIGNATURES[phrase].at_least == 1:
            kind, message = _OF_CAUSE.get(phrase, COMPLAINT), f'Hermes logged "{phrase}"'
            yield Event(at=tail.time_of(hit.stamp), kind=kind, subject=HERMES, message=message)
    for at in map(tail.time_of, _FORCED.findall(tail.lines)):
        yield Event(at=at, kind=KILLED, subject=HERMES, message="Hermes ended a gateway by force, as it did not stop")


def _vanished_gateways(lines: bytes) -> Iterator[Event]:
    """A gateway records its start and its exit, with or without systemd. One that is killed records no exit."""
    starts, ends, running = list[float](), dict[float, float](), dict[bytes, float]()
    for stamp, tag, pid in _LIFE.findall(lines):
        with suppress(ValueError):
            at = datetime.fromisoformat(stamp.decode()).timestamp()
            if tag == b"gateway.start":
                starts.append(at)
                running[pid] = at
            elif pid in running:
                ends[running.pop(pid)] = at
    lasting = [at for at in starts if at not in ends or ends[at] - at > _GIVES_UP_WITHIN]
    for before, at in zip(lasting, lasting[1:]):
        if before not in ends:
            message = "the gateway started anew, and the one before it had been killed or had crashed"
            yield Event(at=at, kind=KILLED, subject=HERMES, message=message)
