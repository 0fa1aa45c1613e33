"""Steps 4 to 8, as one journalled call: stop, catch up, swap, start, verify."""

from __future__ import annotations

from ..errors import StatedbError
from ..health import probe
from ..health.findings import HEALTHY
from ..hermes import services
from ..hermes.services import Services
from ..hermes.store import Store
from ..host import detach, disk, holders, worker
from . import aftercare, deleted_files, install, outcome, plan, swap
from . import journal as steps
from .aftercare import Trouble
from .downtime import Downtime
from .journal import Journal, lock
from .outcome import FAILED, INTERRUPTED, RECOVERED, REFUSED, ROLLED_BACK, Result
from .settings import Settings

Ending = tuple[str, str]  # the outcome and its message

_ADVICE = {
    aftercare.SERVICE: "Hermes did not start: {}. Read its log, and start it by hand.",
    aftercare.HANDLES: "{}. Find what deletes the sidecars, and do not restart that process yet.",
    aftercare.TEST: "it could not be proven to work: {}. Run health.yml.",
}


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
        # The interpreter is found now, from processes that are about to stop.
        journal.step(steps.STOP, services=running.as_dict(), python=store.runtime.python)
        detach.run(Sequence(journal, running, settings).run)
        return resume(store, settings) or outcome.of(Journal(store, journal.folder), changed=True)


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
        self._downtime = Downtime(journal, running, settings)
        self._consent = {"accept_loss": settings.accept_loss, "command": settings.command}

    def run(self) -> None:
        cause = ""
        try:
            sources = {name: self._journal.data[name] for name in ("named", "found")}
            self._downtime.offline(
                steps.SWAP, install.catch_up_and_swap, folder=self._journal.folder, **sources, **self._consent
            )
        except Exception as error:
            cause = str(worker.explain(error))
        self._conclude(FAILED, cause)

    def finish(self) -> None:
        self._conclude(INTERRUPTED, "An earlier recovery was interrupted.")

    def _conclude(self, otherwise: str, cause: str) -> None:
        """Whatever went before, start what was running."""
        swapped = list(holders.identity(self._store.path) or ()) == self._journal.report().get("new_file")
        start_error = self._downtime.start()
        try:
            result, message = self._verify(start_error) if swapped else self._stand_down(otherwise, cause, start_error)
        except Exception as error:
            result, message = FAILED, f"The {'new' if swapped else 'old'} store is in place. {worker.explain(error)}"
        self._journal.discard(steps.WORK)
        report = self._journal.report()
        if result == RECOVERED and report.get("complete") and not report.get("rebuilt_after_stop"):
            self._journal.discard(steps.CAPTURE)  # the replaced files hold all that it does
        self._journal.step(steps.END, outcome=result, message=message, installed=swapped and result != ROLLED_BACK)

    def _stand_down(self, result: str, cause: str, start_error: str | None) -> Ending:
        with self._store.account.acting():
            swap.unlink_aside(self._store.path, self._journal.path(steps.REPLACED))
        return self._back_in_service(result, f"{cause} The old store is in place.", start_error)

    def _back_in_service(self, result: str, message: str, start_error: str | None) -> Ending:
        down = start_error or aftercare.wait_until_running(self._running, self._settings)
        if down:
            return FAILED, f"{message} {_ADVICE[aftercare.SERVICE].format(down.rstrip('.'))}"
        return result, message + " Hermes runs on it again." * bool(self._running)

    def _verify(self, start_error: str | None) -> Ending:
        self._journal.step(steps.VERIFY)
        trouble = aftercare.verify(self._running, self._settings, start_error)
        remark = "" if self._running else " No Hermes service was running, so none was started."
        if trouble and trouble.kind == aftercare.HANDLES:
            trouble, remark = self._mend_handles(trouble)
        if not trouble:
            tried = (
                "Hermes wrote to it and searched it"
                if self._store.runtime.is_hermes
                else "Hermes' own code was not tried on it"
            )
            return RECOVERED, f"The new store is in place, and {tried}.{remark}"
        if trouble.kind == aftercare.STORE:
            return self._roll_back(trouble)
        advice = _ADVICE[trouble.kind].format(trouble.message.rstrip("."))
        return FAILED, f"The new store is in place and was kept, but {advice}{remark}"

    def _mend_handles(self, fault: Trouble) -> tuple[Trouble | None, str]:
        """Restart the holders once more, without losing the commits in a deleted WAL."""
        folder = self._journal.path(steps.DELETED)
        with deleted_files.held(self._store, folder) as deleted:
            deleted.save()
            if len(deleted.logs) + bool(disk.file_size(self._store.path + "-wal")) > 1:
                # Whichever holder exits last would write its pages over the other's.
                return fault, f" Two WALs hold commits, so nothing was restarted; the deleted one is saved in {folder}."
            try:
                self._downtime.stop()
                deleted.save()
                for log in deleted.logs:
                    self._downtime.offline(steps.SWAP, install.take_back, folder=folder, log=log, **self._consent)
            except StatedbError as error:
                raise StatedbError(
                    f"After the start, {fault.message}; its commits may be only in {folder}. {error}"
                ) from None
            finally:
                start_error = self._downtime.start()
        self._journal.step(steps.VERIFY)
        trouble = aftercare.verify(self._running, self._settings, start_error)
        if not trouble:
            # On its way out, a holder of a deleted WAL can write stale pages over newer ones.
            result = probe.probe(self._store, probe.FULL)
            trouble = None if result["verdict"] == HEALTHY else Trouble(aftercare.TEST, result["summary"])
        return trouble, f" Its services were restarted once more, because {fault.message}."

    def _roll_back(self, trouble: Trouble) -> Ending:
        failure = f"The new store failed after the start ({trouble.message})."
        if not self._journal.data.get("takes_writes"):
            return FAILED, f"{failure} It was kept, because the old one took no writes either. Run this again."
        try:
            done = self._downtime.offline(steps.ROLL_BACK, install.roll_back, folder=self._journal.folder)
            doubt = " It could not all be read, so some of them may be only in that file." * bool(done["doubts"])
            result = ROLLED_BACK
            message = (
                f"{failure} Find the cause, then run this again. The old store is back, with the {done['carried']} "
                f"rows written since; the failed one is in {self._journal.path(steps.FAILED)}.{doubt}"
            )
        except Exception as error:
            result, message = FAILED, f"{failure} It was kept, because {str(worker.explain(error)).rstrip('.')}."
        return self._back_in_service(result, message, self._downtime.start())
