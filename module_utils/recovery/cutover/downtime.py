"""Steps 4 and 7: stops the services of a group of stores, starts them again, and measures the downtime."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ... import progress
from ...errors import Busy, StatedbError
from ...hermes import launches, service_discovery
from ...hermes.services import Services
from ...host import disk, files, freezer, holders, processes
from ...next_step import name_of, step
from ...process import worker
from .. import captures
from ..journal import DELETED, START, STOP, Journal
from ..settings import Settings

T = TypeVar("T")

_EXIT_PATIENCE = 15.0
_SLOWEST_EXIT = 210.0  # the longest that any of Hermes' own units allows
_AFTER_A_FAILED_STOP = 60.0
_TRIES = 3


class Downtime:
    def __init__(self, journals: Sequence[Journal], running: Services, settings: Settings) -> None:
        self._journals, self._running, self._settings = journals, running, settings
        self._stopped_at: float | None = None
        self._quiet_at: float | None = None
        self._told: list[processes.Process] = []  # the processes that the stop command should end

    def go_on_with(self, running: Services) -> None:
        """For work during which the services may have been started or replaced."""
        self._running, self._told = running, []

    def offline(self, journal: Journal, state: str, work: Callable[[bool], T]) -> T:
        """Stop Hermes and call `work`. Both are retried if a service restarts by itself in between. `work` receives
        whether the scan could see every process."""
        store = journal.store

        def attempt() -> T:
            scan = service_discovery.lasting(store)
            if scan.holders or not (self._quiet_at if store.has_sessions else self._stopped_at):
                self.stop()
            journal.step(state)
            progress.report("catching up")
            return work(scan.complete)

        for _ in range(_TRIES - 1):
            with suppress(Busy):
                return attempt()
            time.sleep(1)
            self._quiet_at = None
        return attempt()

    def stop(self) -> None:
        """Returns once no holder is left."""
        progress.report("stopping Hermes")
        for journal in self._journals:
            journal.step(STOP)
        self._stopped_at = self._stopped_at or time.monotonic()
        commanded = list(filter(None, map(processes.describe, self._running.commanded)))
        killed = self._end_holders_of_deleted_files()
        self._told = commanded
        try:
            self._running.stop(killed)
        except StatedbError as error:
            # The command may have told Hermes to exit before it failed, and then Hermes has to be started again.
            self._wait_for_exits(_AFTER_A_FAILED_STOP)
            steps = (*error.steps, step("Find out why, then run this again."))
            raise StatedbError(f"Hermes did not stop: {error.cause}", *steps, code="stop_failed") from None
        if late := self._wait_for_exits(_SLOWEST_EXIT):
            cause = f"Hermes did not stop: pid {late.pid} still runs after {name_of('stop_command')}."
            raise StatedbError(f"{cause} Check that command, then run this again.", code="stop_failed")
        signalled: set[int] = set()
        deadline = self._deadline(_EXIT_PATIENCE)
        while left := [holder for _, scan in self._scans() for holder in scan.holders]:
            ending = {each.process.pid for each in left if self._may_end(each)} - signalled
            freezer.send(ending, signal.SIGTERM)
            signalled |= ending
            if time.monotonic() > deadline:
                cause = f"{left[0]} still holds the store after the stop, and is no service of ours."
                raise StatedbError(f"{cause} Close it, then run this again.", code="foreign_holder")
            time.sleep(0.1)
        self._quiet_at = self._quiet_at or time.monotonic()

    def _wait_for_exits(self, patience: float) -> processes.Process | None:
        """Wait, since a stop command may only send a signal. Returns a process that should have exited and has not: one
        of Hermes' own services, or else the first process that we treated as one."""
        deadline, commanded = self._deadline(patience), self._running.commanded
        while True:
            alive = [each for each in self._told if each.is_alive()]
            awaited = [
                each
                for each in alive
                if launches.is_service(each)
                or (self._running.never_stopped(commanded[each.pid]) and not self._settings.end_foreign_holders)
            ]
            if not awaited or time.monotonic() > deadline:
                return next(iter(awaited), None)
            time.sleep(0.05)

    def _deadline(self, seconds: float) -> float:
        return time.monotonic() + max(disk.patience(seconds, each.store.path) for each in self._journals)

    def start(self) -> str | None:
        """Start the services, and return the error or None. Nothing may prevent the start, not even a journal that
        cannot be written."""
        began = time.monotonic()
        commanded = self._running.commanded
        lingering = [[each.pid, each.born] for each in self._told if self._running.never_stopped(commanded[each.pid])]
        for journal in self._journals:
            with suppress(OSError):
                journal.step(START, may_yet_exit=lingering)
        problem = None
        try:
            self._running.start()
        except (StatedbError, OSError) as error:
            problem = str(error)
        if self._stopped_at and self._running:
            down, offline = time.monotonic() - self._stopped_at, began - (self._quiet_at or began)
            for data in (journal.data for journal in self._journals):
                data["downtime_seconds"] = round(data.get("downtime_seconds", 0) + down, 2)
                data["offline_seconds"] = round(data.get("offline_seconds", 0) + offline, 2)
        self._stopped_at = self._quiet_at = None
        return problem

    def _scans(self) -> list[tuple[Journal, holders.Scan]]:
        return [(journal, holders.scan(journal.store.path)) for journal in self._journals]

    def _may_end(self, holder: holders.Holder) -> bool:
        foreign = {each.process.pid for each in self._running.foreign}
        is_foreign = self._running.by_command or holder.process.pid in foreign
        is_own = holder.process.uid == self._running.store.account.uid and not worker.is_ours(holder.process)
        return self._settings.end_foreign_holders and is_own and is_foreign

    def _end_holders_of_deleted_files(self) -> set[int]:
        """Freeze all holders, save the deleted files, and kill the processes that hold them. A clean exit would write a
        stale WAL over newer pages, and a clean exit of the other holders would overwrite that WAL's pages."""
        affected = [(journal, scan) for journal, scan in self._scans() if scan.stale]
        stale = [holder for _, scan in affected for holder in scan.stale]
        for holder in stale:
            if not (self._running.ends(holder.process) or holder.process.container or self._may_end(holder)):
                cause = f"{holder} holds deleted files, and is no service of ours."
                raise StatedbError(f"{cause} Run this again.", code="foreign_holder")
        if not stale:
            return set()
        pids = {holder.process.pid for holder in stale}
        with freezer.frozen({holder.process.pid for _, scan in affected for holder in scan.holders}):
            for journal, _ in affected:
                more = journal.data.get("more_deleted", [])
                place = f"{DELETED}-{len(more) + 2}" if journal.has(DELETED) else DELETED
                # The folder gets its final name only once it is complete.
                captures.keep(journal.store, journal.path(place + ".partial"), journal.kind.name, frozen=True)
                journal.record(unsaved_views=True, more_deleted=more if place == DELETED else [*more, place])
                with journal.store.account.acting():
                    files.rename(journal.path(place + ".partial"), journal.path(place))
            freezer.send(pids, signal.SIGKILL)
        return pids
