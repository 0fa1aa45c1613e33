"""Step 8: whether Hermes is really serving again."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from ..hermes import homes, selftest
from ..hermes.services import Services
from ..host import files, holders
from ..host.holders import Holder
from .settings import Settings

HANDLES, STORE, SERVICE, TEST = "handles", "store", "service", "test"

_TRIES = 3


class Trouble(NamedTuple):
    kind: str
    message: str


def verify(running: Services, settings: Settings, start_error: str | None) -> Trouble | None:
    """Check, let things settle, and check again: a fault can take a few seconds to show."""
    started = running.invocations()
    down = start_error or _wait_until_up(running, started, settings.start_timeout)
    trouble = _check(running, down)
    if trouble or not running:
        return trouble
    time.sleep(settings.settle_seconds)
    return _check(running, _fallen(running, started) or _not_holding(running))


def save_deleted_files(running: Services, stale: list[Holder], folder: str) -> None:
    """What a deleted file holds is gone when its last holder exits."""
    for holder in stale:
        for handle in holder.stale:
            if handle.fd is None:
                continue
            try:
                fd = os.open(f"/proc/{holder.process.pid}/fd/{handle.fd}", os.O_RDONLY)
            except FileNotFoundError:
                continue
            try:
                # The descriptor may have been closed and reused since the scan.
                if os.fstat(fd).st_ino == handle.inode:
                    with running.store.account.acting():
                        files.make_folder(folder)
                        copy = os.path.join(folder, f"{handle.file}.inode-{handle.inode}")
                        files.copy_open(fd, copy)
                        files.sync(copy)
            finally:
                os.close(fd)


def _check(running: Services, down: str | None) -> Trouble | None:
    """Handles first: opening the store beside a deleted WAL would start a second one. The store
    before the services, since it may be why they fell."""
    store = running.store
    stale = holders.scan(store.path).stale
    if stale:
        return Trouble(HANDLES, f"{stale[0]} holds a {stale[0].stale[0].state} {stale[0].stale[0].file}")
    for attempt in range(_TRIES if store.runtime.is_hermes else 0):
        answer = store.runtime.call(selftest.write_and_search, hermes_home=store.folder, path=store.path)
        if not answer["problem"]:
            break
        if answer["store_at_fault"] or attempt == _TRIES - 1:
            return Trouble(STORE if answer["store_at_fault"] else TEST, answer["problem"])
        time.sleep(1)
    return Trouble(SERVICE, down) if down else None


def _wait_until_up(running: Services, started: dict[str, str | None], timeout: float) -> str | None:
    deadline = time.monotonic() + timeout
    while True:
        fallen, waiting = _fallen(running, started), _not_holding(running)
        if fallen or not waiting:
            return fallen
        if time.monotonic() > deadline:
            return f"{waiting} after {timeout:.0f} s"
        time.sleep(0.25)


def _fallen(running: Services, started: dict[str, str | None]) -> str | None:
    """A unit that systemd has had to start again did not really start."""
    names = [name for name, run in running.invocations().items() if not run or run != started[name]]
    return f"{', '.join(names)} ended again" if names else None


def _not_holding(running: Services) -> str | None:
    """A gateway that cannot open its store runs on without one, and looks well."""
    if not (running.has_gateway or running.by_command):
        return None
    store = running.store
    pids = {holder.process.pid for holder in holders.scan(store.path).holders}
    if not running.has_gateway:
        return None if pids else "nothing has the store open"
    with store.account.acting():
        gateway = homes.gateway(store.folder)
    return None if gateway and gateway.pid in pids else "the gateway does not have the store open"
