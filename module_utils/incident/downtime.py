"""Steps 4 and 7: stopping a store's services and starting them again, and the time in between."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ..errors import Busy, StatedbError
from ..hermes.services import Services
from ..host import holders
from ..host.holders import Scan
from .journal import START, STOP, Journal
from .settings import Settings

T = TypeVar("T")

_EXIT_PATIENCE = 15.0
_TRIES = 3


class Downtime:
    def __init__(self, journal: Journal, running: Services, settings: Settings) -> None:
        self._journal, self._running, self._settings = journal, running, settings
        self._store = journal.store
        self._stopped_at: float | None = None
        self._quiet_at: float | None = None

    def offline(self, step: str, work: Callable[..., T], **arguments: Any) -> T:
        """Stop Hermes and do the work; again, if a service comes back by itself in between."""

        def attempt() -> T:
            scan = self.stop()
            self._journal.step(step)
            return self._store.runtime.call(work, path=self._store.path, all_seen=scan.complete, **arguments)

        for _ in range(_TRIES - 1):
            with suppress(Busy):
                return attempt()
            time.sleep(1)
        return attempt()

    def stop(self) -> Scan:
        """Returns once no holder is left."""
        self._journal.step(STOP)
        self._stopped_at = self._stopped_at or time.monotonic()
        try:
            self._running.stop()
        except StatedbError as error:
            raise StatedbError(f"Hermes did not stop: {error} Find out why, then run this again.") from None
        foreign = {holder.process.pid for holder in self._running.foreign}
        signalled = set()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while (scan := holders.scan(self._store.path)).holders:
            for holder in scan.holders if self._settings.end_foreign_holders else ():
                pid, own = holder.process.pid, holder.process.uid == self._store.account.uid
                if own and (pid in foreign or self._running.by_command) and pid not in signalled:
                    signalled.add(pid)
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGTERM)
            if time.monotonic() > deadline:
                raise StatedbError(
                    f"{scan.holders[0]} still holds the store after the stop, and is no service of ours. "
                    "Close it, then run this again."
                )
            time.sleep(0.1)
        self._quiet_at = self._quiet_at or time.monotonic()
        return scan

    def start(self) -> str | None:
        """Returns what went wrong. Nothing may keep this from happening, not even a journal that
        cannot be written."""
        began = time.monotonic()
        with suppress(OSError):
            self._journal.step(START)
        problem = None
        try:
            self._running.start()
        except (StatedbError, OSError) as error:
            problem = str(error)
        if self._stopped_at and self._running:
            spans = {
                "downtime_seconds": time.monotonic() - self._stopped_at,
                "offline_seconds": began - (self._quiet_at or began),
            }
            self._journal.data.update(
                {name: round(self._journal.data.get(name, 0) + span, 2) for name, span in spans.items()}
            )
        self._stopped_at = self._quiet_at = None
        return problem
