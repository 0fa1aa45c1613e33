"""Steps 4 to 8, as one journalled call: stop, catch up, swap, start, verify."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import Busy, StatedbError
from ..health import probe
from ..health.findings import HEALTHY
from ..hermes import services
from ..hermes.services import Services
from ..hermes.store import Store
from ..host import detach, holders, worker
from ..host.holders import Scan
from . import aftercare, install, outcome, plan, swap
from . import journal as steps
from .aftercare import Trouble
from .journal import Journal, lock
from .outcome import FAILED, INTERRUPTED, RECOVERED, REFUSED, ROLLED_BACK, Result
from .settings import Settings

_EXIT_PATIENCE = 15.0
_SWAP_TRIES = 3


def commit(store: Store, settings: Settings, incident: str) -> Result:
    """Detached, so that a dropped connection cannot leave Hermes stopped."""
    with lock(store):
        journal = Journal.named(store, incident)
        if journal.state != steps.PREPARED:
            return outcome.of(journal, changed=False)
        scan = holders.scan(store.path)
        running = services.running(store, settings.controls, scan)
        refusals = plan.stop_refusals(running, scan, settings)
        if list(holders.identity(store.path) or ()) != journal.data["old_file"]:
            refusals.append(f"{store.path} is another file than the one that was captured. Run this again.")
        if refusals:
            journal.discard(steps.WORK)
            journal.step(steps.END, outcome=REFUSED, message=" ".join(refusals))
            return outcome.of(journal, changed=False)
        store.runtime  # noqa: B018 - found now, from processes that are about to stop
        detach.run(Sequence(journal, running, settings).run)
        journal = Journal.named(store, incident)
        if journal.interrupted:
            return resume(store, settings) or outcome.of(journal, changed=True)
    return outcome.of(journal, changed=True)


def resume(store: Store, settings: Settings) -> Result | None:
    """Finish what a killed run left: whichever store is in place, Hermes runs on it again."""
    result = None
    for journal in Journal.all(store):
        if journal.interrupted:
            running = services.recorded(store, settings.controls, journal.data.get("services", {}))
            detach.run(Sequence(journal, running, settings).finish)
            result = outcome.of(Journal(store, journal.folder), changed=True)
    return result


class Sequence:
    def __init__(self, journal: Journal, running: Services, settings: Settings) -> None:
        self._journal, self._running, self._settings = journal, running, settings
        self._store = journal.store
        self._stopped_at: float | None = None
        self._quiet_at: float | None = None

    def run(self) -> None:
        self._journal.step(steps.STOP, services=self._running.as_dict())
        try:
            self._offline(steps.SWAP, install.catch_up_and_swap, **self._install_arguments())
            cause = None
        except Exception as error:
            cause = str(worker.explain(error))
        self._conclude(FAILED, cause)

    def finish(self) -> None:
        self._conclude(INTERRUPTED, "An earlier recovery was interrupted.")

    def _conclude(self, otherwise: str, cause: str | None) -> None:
        """Whatever went before, start what was running."""
        swapped = list(holders.identity(self._store.path) or ()) == self._journal.report().get("new_file")
        start_error = self._start()
        try:
            if swapped:
                result, message = self._verify(start_error)
            else:
                with self._store.account.acting():
                    swap.unlink_aside(self._store.path, self._journal.path(steps.REPLACED))
                again = (
                    f"Hermes did not start again: {start_error}"
                    if start_error
                    else "What was running was started again."
                )
                result = FAILED if start_error else otherwise
                message = f"{cause} The old store is in place. {again if self._running else ''}".rstrip()
        except Exception as error:
            result, message = (
                FAILED,
                f"The new store is in place, but could not be verified. {worker.explain(error)}",
            )
        self._journal.discard(steps.WORK)
        report = self._journal.report()
        if result == RECOVERED and report.get("complete") and not report.get("rebuilt_after_stop"):
            self._journal.discard(steps.CAPTURE)  # the replaced files hold all that it does
        self._journal.step(steps.END, outcome=result, message=message)

    def _install_arguments(self) -> dict[str, Any]:
        sources = {name: self._journal.data[name] for name in ("named", "found")}
        return {**sources, "accept_loss": self._settings.accept_loss, "command": self._settings.command}

    def _offline(self, step: str, work: Callable[..., Any], **arguments: Any) -> Any:
        """Stop Hermes and do the work; again, if a service comes back by itself in between."""
        for attempt in range(1, _SWAP_TRIES + 1):
            scan = self._stop()
            self._journal.step(step)
            try:
                return self._store.runtime.call(
                    work,
                    path=self._store.path,
                    folder=self._journal.folder,
                    all_seen=scan.complete,
                    **arguments,
                )
            except Busy:
                if attempt == _SWAP_TRIES:
                    raise
                time.sleep(1)
        return None

    def _stop(self) -> Scan:
        self._stopped_at = self._stopped_at or time.monotonic()
        try:
            self._running.stop()
        except StatedbError as error:
            raise StatedbError(f"Hermes did not stop: {error} Stop it by hand, then run this again.") from None
        foreign = {holder.process.pid for holder in self._running.foreign}
        signalled = set()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while (scan := holders.scan(self._store.path)).holders:
            for holder in scan.holders if self._settings.end_foreign_holders else ():
                pid = holder.process.pid
                ours_to_end = holder.process.uid == self._store.account.uid and (
                    pid in foreign or self._running.by_command
                )
                if ours_to_end and pid not in signalled:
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

    def _start(self) -> str | None:
        """Nothing may keep this from happening, not even a journal that cannot be written."""
        began = time.monotonic()
        with suppress(OSError):
            self._journal.step(steps.START)
        problem = None
        try:
            self._running.start()
        except (StatedbError, OSError) as error:
            problem = str(error)
        if self._stopped_at and self._running:
            for name, span in (
                ("downtime_seconds", time.monotonic() - self._stopped_at),
                ("offline_seconds", began - (self._quiet_at or began)),
            ):
                self._journal.data[name] = round(self._journal.data.get(name, 0) + span, 2)
        self._stopped_at = self._quiet_at = None
        return problem

    def _verify(self, start_error: str | None) -> tuple[str, str]:
        self._journal.step(steps.VERIFY)
        trouble = aftercare.verify(self._running, self._settings, start_error)
        remark = ""
        if trouble and trouble.kind == aftercare.HANDLES:
            remark = f" Its services were restarted once more, because {trouble.message}."
            trouble = self._restart_holders()
        if not trouble:
            tried = (
                "Hermes wrote to it and searched it"
                if self._store.runtime.is_hermes
                else "Hermes' own code was not tried on it"
            )
            return RECOVERED, f"The new store is in place, and {tried}.{remark}"
        if trouble.kind == aftercare.STORE:
            return self._roll_back(trouble)
        advice = {
            aftercare.SERVICE: (
                f"Hermes did not start: {trouble.message.rstrip('.')}. Read its log, and start it by hand."
            ),
            aftercare.HANDLES: (
                f"{trouble.message}, even after a second restart. "
                "Find what deletes the sidecars; do not restart that process yet."
            ),
            aftercare.TEST: f"it could not be proven to work: {trouble.message}. Run health.yml.",
        }
        return FAILED, f"The new store is in place and was kept, but {advice[trouble.kind]}{remark}"

    def _restart_holders(self) -> Trouble | None:
        aftercare.save_deleted_files(
            self._running, holders.scan(self._store.path).stale, self._journal.path(steps.DELETED)
        )
        self._journal.step(steps.STOP)
        try:
            self._stop()
        finally:
            start_error = self._start()
        self._journal.step(steps.VERIFY)
        trouble = aftercare.verify(self._running, self._settings, start_error)
        if trouble:
            return trouble
        # On its way out, a holder of a deleted WAL can write stale pages over newer ones.
        result = probe.probe(self._store, probe.FULL)
        return None if result["verdict"] == HEALTHY else Trouble(aftercare.TEST, result["summary"])

    def _roll_back(self, trouble: Trouble) -> tuple[str, str]:
        failure = f"The new store failed after the start ({trouble.message})"
        if not self._journal.data.get("takes_writes"):
            return (
                FAILED,
                f"{failure}. It was kept, because the old one took no writes either. Run this again.",
            )
        self._journal.step(steps.STOP)
        try:
            done = self._offline(steps.ROLL_BACK, install.roll_back)
            doubt = " It could not all be read, so some of them may be only in that file." * bool(done["doubts"])
            result = ROLLED_BACK
            message = (
                f"{failure}. The old one is back, with the {done['carried']} rows written since; "
                f"the failed one is in {self._journal.path(steps.FAILED)}.{doubt}"
            )
        except Exception as error:
            result, message = (
                FAILED,
                f"{failure}. It was kept, because {str(worker.explain(error)).rstrip('.')}.",
            )
        start_error = self._start()
        return result, f"{message} " + (
            f"Hermes did not start: {start_error}" if start_error else "Find the cause, then run this again."
        )
