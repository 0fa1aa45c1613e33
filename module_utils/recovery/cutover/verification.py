"""Step 8: whether Hermes is really serving again."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ... import progress
from ...hermes import gateway, selftest
from ...hermes.services import Services
from ...host import disk, holders
from ..settings import Settings

HANDLES, STORE, SERVICE, TEST = "handles", "store", "service", "test"

_TRIES = 3
_STARTING = "the gateway is still starting"


class Trouble(NamedTuple):
    kind: str
    message: str


def verify(running: Services, settings: Settings, start_error: str | None) -> Trouble | None:
    """Check, let things settle, and check again: a fault can take a few seconds to show."""
    progress.report("waiting for Hermes to serve")
    started = running.invocations()
    down = start_error or _wait(running, started, partial(_not_holding, is_patient=True), settings.start_timeout)
    trouble = _check(running, down)
    if trouble or not running:
        return trouble
    first = gateway.find(running.store, holders.scan(running.store.path))
    time.sleep(settings.settle_seconds)
    down = _fallen(running, started) or _not_holding(running)
    # Compare the process itself, since the gateway's supervisor may have started another by now.
    if first and not down and not first.process.is_alive():
        down = "the gateway ended again"
    return _check(running, down)


def verify_running(running: Services, settings: Settings, start_error: str | None) -> Trouble | None:
    """Check only that Hermes runs. On a store that is still damaged, it may run without ever opening it."""

    def absent(running: Services) -> str | None:
        store = running.store
        return None if running.has_gateway and gateway.find(store, holders.scan(store.path)) else _not_holding(running)

    down = start_error or _wait(running, running.invocations(), absent, settings.start_timeout)
    return Trouble(SERVICE, down) if down else None


def _check(running: Services, down: str | None) -> Trouble | None:
    """Check the handles first: opening the store beside a deleted WAL would start a second WAL. Check the store before
    the services, since it may be why they failed."""
    store = running.store
    stale = holders.scan(store.path).stale
    if stale:
        return Trouble(HANDLES, f"{stale[0]} holds a {stale[0].stale[0].state} {stale[0].stale[0].file}")
    for attempt in range(_TRIES if store.runtime.is_hermes else 0):
        answer = store.runtime.in_home(store.folder).call(selftest.write_and_search, path=store.path)
        if not answer["problem"]:
            break
        if answer["store_at_fault"] or attempt == _TRIES - 1:
            return Trouble(STORE if answer["store_at_fault"] else TEST, answer["problem"])
        time.sleep(1)
    return Trouble(SERVICE, down) if down else None


def _wait(
    running: Services, started: dict[str, str | None], absent: Callable[[Services], str | None], timeout: float
) -> str | None:
    timeout = disk.patience(timeout, running.store.path)
    deadline = time.monotonic() + timeout
    while True:
        fallen, waiting = _fallen(running, started), absent(running)
        if fallen or not waiting:
            return fallen
        if time.monotonic() > deadline:
            # A gateway that has its store may be waiting for a platform, which is no fault of the recovery.
            return None if waiting == _STARTING else f"{waiting} after {timeout:.0f} s"
        time.sleep(0.25)


def _fallen(running: Services, started: dict[str, str | None]) -> str | None:
    """Names the units that have exited or been restarted since the start. Those did not really start."""
    names = [name for name, run in running.invocations().items() if not run or run != started[name]]
    return f"{', '.join(names)} ended again" if names else None


def _not_holding(running: Services, *, is_patient: bool = False) -> str | None:
    """Returns why Hermes is not using the store, or None. A gateway without its store looks healthy, and so does a
    container whose gateway is down. With `is_patient`, the gateway must also report that it has started."""
    if not (running.has_gateway or running.by_command):
        return None
    store = running.store
    scan = holders.scan(store.path)
    if not running.has_gateway:
        return None if scan.holders else "nothing has the store open"
    found = gateway.find(store, scan)
    if not found:
        return "the gateway does not run" + (" in its container" if running.containers else "")
    reason = gateway.why_without_store(found, store, scan)
    if reason:
        return f"the gateway runs without its store ({reason})"
    return _STARTING if is_patient and not found.has_started else None
