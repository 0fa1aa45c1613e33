"""Step 8: whether Hermes is really serving again."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ... import progress
from ...findings import DAMAGED, SEARCH_DAMAGED, settled
from ...health import probe
from ...hermes import gateway, selftest
from ...hermes.services import Services, is_in_use
from ...hermes.store import Store
from ...host import disk, holders, sqlite_locks
from ..settings import Settings

HANDLES, STORE, SERVICE, TEST = "handles", "store", "service", "test"

_TRIES = 3
_STARTING = "the gateway is still starting"


class Trouble(NamedTuple):
    kind: str
    message: str


def verify(
    running: Services, settings: Settings, start_error: str | None, *, is_as_it_was: bool = False
) -> Trouble | None:
    """Check, let things settle, and check again: a fault can take a few seconds to show. A database that `is_as_it_was`
    before an operation may have its old damage."""
    progress.report("waiting for Hermes to serve")
    started = running.invocations()
    down = start_error or _wait(running, started, partial(_not_holding, is_patient=True), settings.start_timeout)
    trouble = _check(running, down, is_as_it_was)
    if trouble or not running:
        return trouble
    first = _gateway_of(running.store)
    time.sleep(settings.settle_seconds)
    down = _fallen(running, started) or _not_holding(running)
    # Compare the process itself, since the gateway's supervisor may have started another by now.
    if first and not down and not first.process.is_alive():
        down = "the gateway ended again"
    return _check(running, down, is_as_it_was)


def verify_running(running: Services, settings: Settings, start_error: str | None) -> Trouble | None:
    """Check only that Hermes runs. On a store that is still damaged, it may run without ever opening it."""

    def absent(running: Services) -> str | None:
        return None if running.has_gateway and _gateway_of(running.store) else _not_holding(running)

    down = start_error or _wait(running, running.invocations(), absent, settings.start_timeout)
    return Trouble(SERVICE, down) if down else None


def _gateway_of(store: Store) -> gateway.Gateway | None:
    return gateway.find(store.main, holders.scan(store.main.path))


def _check(running: Services, down: str | None, is_as_it_was: bool) -> Trouble | None:
    """Check the handles first: opening the store beside a deleted WAL would start a second WAL. Check the store before
    the services, since it may be why they failed."""
    store = running.store
    stale = holders.scan(store.path).stale
    if stale:
        return Trouble(HANDLES, f"{stale[0]} holds a {stale[0].stale[0].state} {stale[0].stale[0].file}")
    for attempt in range(_TRIES if store.runtime.is_hermes or not store.has_sessions else 0):
        if store.has_sessions:
            with sqlite_locks.standing_in(store.path):
                answer = store.runtime.in_home(store.folder).call(selftest.write_and_search, path=store.path)
        else:
            answer = _try_a_copy(store, is_as_it_was)
        if not answer["problem"]:
            break
        if answer["store_at_fault"] or attempt == _TRIES - 1:
            return Trouble(STORE if answer["store_at_fault"] else TEST, answer["problem"])
        time.sleep(1)
    return Trouble(SERVICE, down) if down else None


def _try_a_copy(store: Store, is_as_it_was: bool) -> selftest.Trial:
    """Hermes has no self-test for its other databases, and we never write to one that is live."""
    for found in settled(store.runtime.call(probe.examine, store.path, probe.FULL, None, True)["findings"]):
        is_damage = found["verdict"] in (DAMAGED, SEARCH_DAMAGED)
        if not (is_damage and is_as_it_was):
            return {"problem": found["message"], "store_at_fault": is_damage}
    return {"problem": None, "store_at_fault": False}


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
    if not running.has_gateway:
        return None if is_in_use(running.store) else "nothing has the store open"
    store = running.store.main
    scan = holders.scan(store.path)
    found = gateway.find(store, scan)
    if not found:
        return "the gateway does not run" + (" in its container" if running.containers else "")
    # It opens the other databases only when it needs them.
    reason = gateway.why_without_store(found, store, scan) if running.store.has_sessions else None
    if reason:
        return f"the gateway runs without its store ({reason})"
    return _STARTING if is_patient and not found.has_started else None
