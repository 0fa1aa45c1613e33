"""Takes one store through the cutover: installs it, verifies it, and records the outcome."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...backups.snapshots import take
from ...catalog import history
from ...catalog.archived import absence, shelf
from ...catalog.past import landmarks, losses
from ...errors import StatedbError, explain
from ...findings import WIPED, settled
from ...health import probe
from ...hermes.services import Services
from ...hermes.store import Store
from ...host.records import BadRecord
from ...next_step import advice, worded
from .. import consent, inputs, timeline
from .. import journal as steps
from ..erasure import at_the_stop
from ..operations import unsaved_turns
from ..operations.request import BuildRequest
from ..outcome import FAILED, RECOVERED, ROLLED_BACK
from ..settings import Settings
from . import catch_up, swap, verification
from .downtime import Downtime
from .verification import Trouble

Ending = tuple[str, str]  # the outcome and its message

_CODES = {
    verification.SERVICE: "start_failed",
    verification.HANDLES: "deleted_files_held",
    verification.STORE: "new_store_failed",
    verification.TEST: "not_proven",
}


@dataclass(eq=False)
class StoreRun:
    journal: steps.Journal
    running: Services
    settings: Settings
    otherwise: str = FAILED  # the outcome if there is a `cause`
    cause: StatedbError | None = None  # why the work was not done
    trouble: Trouble | None = None
    swapped: bool = False

    @property
    def store(self) -> Store:
        return self.journal.store

    def install(self, downtime: Downtime) -> None:
        def work(all_seen: bool) -> None:
            store, journal, given = self.store, self.journal, consent.of(self.settings)
            request, seen = BuildRequest.of(journal.data), inputs.views_of(journal, (steps.DELETED,))
            self._give_up_the_erased()
            store.runtime.call(catch_up.catch_up_and_swap, store.path, journal.folder, request, seen, given, all_seen)
            self._give_up_the_erased()  # a store that was built again may be without more

        try:
            for place in (steps.WORK, steps.AFTER_STOP):
                self.journal.place(place)
            downtime.offline(self.journal, steps.SWAP, work)
        except Exception as error:
            self.cause = explain(error)
        if self.settings.import_unsaved and self.settings.kind.repairs and self.store.has_sessions and not self.cause:
            self._import_unsaved_turns()

    def _give_up_the_erased(self) -> None:
        report = self.journal.report() if self.journal.kind.erases else None
        if report:
            at_the_stop.give_up(self.store, report["erased"])

    def _import_unsaved_turns(self) -> None:
        """This comes before the start, so that the turns stand before those that Hermes replays or writes next."""
        store = self.store
        try:
            hermes = store.runtime.in_home(store.folder)
            imported = hermes.call(unsaved_turns.bring_in, store.path, store.folder, inputs.turns_done(store))
        except (StatedbError, OSError) as error:
            imported = {"count": 0, "progress": {}, "problem": str(explain(error)).rstrip(".")}
        self.journal.data["imported_turns"] = imported

    def verify(self, start_error: str | None, settings: Settings) -> None:
        try:
            self.swapped = self._is_swapped()
            if self.swapped or not self.cause:
                self.cause = None
                self._absorb_views()
                self._settle_archives()
                self.journal.step(steps.VERIFY, start_failed=bool(start_error))
                trouble = verification.verify(
                    self.running, settings, start_error, is_as_it_was=self.journal.kind.undoes
                )
                self.trouble = trouble or self._probe_if_kept()
            else:
                self.trouble = verification.verify_running(self.running, settings, start_error)
        except Exception as error:
            self.trouble = Trouble(verification.TEST, str(explain(error)))

    def _is_swapped(self) -> bool:
        is_old = self.journal.is_in_place(self.journal.data.get("old_file"))
        try:
            report = self.journal.report()
            if not report and not is_old and self.journal.has(steps.REPLACED):
                raise BadRecord(f"{self.journal.path(steps.REPORT)} is missing")
        except BadRecord as error:
            if is_old and self.cause:
                return False
            self.swapped, self.cause = not is_old, None
            raise BadRecord(f"{error}, so nothing shows what it holds", code=error.code) from None
        return bool(report and report.get("new_file") and self.journal.is_in_place(report["new_file"]))

    def conclude(self, downtime: Downtime) -> None:
        try:
            ending = self._stand_down() if self.cause else self._judge(downtime)
        except Exception as error:
            ending = FAILED, f"{self._in_place}. {explain(error)}"
        self._end(*ending)

    def end_while_stopped(self) -> None:
        """For an incident within an upgrade, which starts and verifies Hermes itself."""
        self.swapped = self._is_swapped()
        if self.swapped:
            self.cause = None
            self._settle_archives()
            self._begin_a_new_history()
            self._end(RECOVERED, f"{self._in_place}.")
            return
        with self.store.account.acting():
            swap.unlink_aside(self.store.path, self.journal.path(steps.REPLACED))
        self.journal.discard()

    def conclude_after(self, second: steps.Journal) -> None:
        assert self.trouble
        result = RECOVERED if second.data["outcome"] == RECOVERED else FAILED
        done = "restarted once more" if "services" in second.data else "not restarted again"
        remark = f"After the start, {self.trouble.message}, and its services were {done} (incident {second.id})."
        self._end(result, f"{self._in_place}. {remark} {second.data['message']}")

    @property
    def _in_place(self) -> str:
        if self.swapped:
            return f"The new {self._noun} is in place"
        return f"The old {self._noun} is in place" if self.cause else f"The {self._noun} was kept"

    @property
    def _noun(self) -> str:
        return "store" if self.store.has_sessions else "database"

    @property
    def _tried(self) -> str:
        if not self.store.has_sessions:
            return (
                "a copy of it was checked"
                if self.journal.kind.undoes
                else "a copy of it passed a full check and a write"
            )
        return (
            "Hermes wrote to it and searched it"
            if self.store.runtime.is_hermes
            else "Hermes' own code was not tried on it"
        )

    def _end(self, result: str, message: str) -> None:
        self.journal.discard_work()
        with suppress(BadRecord):
            report = self.journal.report()
            is_whole = report["complete"] and not report.get("rebuilt_after_stop") if report else not self.swapped
            if result == RECOVERED and is_whole:
                self.journal.discard(steps.CAPTURE)  # the replaced files or the store hold the same rows
            if result == RECOVERED and report and report["complete"] and self.journal.kind.erases:
                # The store has all their other rows, and an erasure has no way back.
                for name in (steps.REPLACED, steps.AS_BUILT):
                    self.journal.discard(name)
        self.journal.data["failed_writes"] = timeline.failed_writes(self.store)
        if self.cause:
            self.journal.data.update({"cause": self.cause.cause, "next_steps": worded(self.cause.steps)})
        code = None if result == RECOVERED else self._code
        installed = self.swapped and result != ROLLED_BACK
        self.journal.step(steps.END, outcome=result, message=message, code=code, installed=installed)

    @property
    def _code(self) -> str:
        """The error code. If Hermes is down, that takes priority over the reason why the work was cancelled."""
        if self.trouble:
            return "start_failed" if self.cause else _CODES[self.trouble.kind]
        imported = self.journal.data.get("imported_turns")
        return self.cause.code if self.cause else "import_failed" if imported and imported["problem"] else "not_proven"

    def _absorb_views(self) -> None:
        for journal in steps.Journal.all(self.store):
            if journal.data.get("unsaved_views"):
                (self.journal if journal.id == self.journal.id else journal).record(unsaved_views=False)

    def _settle_archives(self) -> None:
        """Notes which archived conversations the store in place lacks. Without that note they only count as its own."""
        with suppress(StatedbError, OSError):
            if shelf.of(self.store).all:
                absence.settle(self.store, history.in_store(self.store, absence.sessions_in))
                shelf.enrol(self.store)

    def _probe_if_kept(self) -> Trouble | None:
        """Probe a store that was kept: a process on deleted files could write to it until it was killed."""
        if self.swapped or not self.journal.has(steps.DELETED):
            return None
        result = probe.probe(self.store, probe.FULL)
        return Trouble(verification.TEST, result["summary"]) if settled(result["findings"]) else None

    def _stand_down(self) -> Ending:
        with self.store.account.acting():
            swap.unlink_aside(self.store.path, self.journal.path(steps.REPLACED))
        message = f"{self.cause} {self._in_place}."
        if self.journal.data.get("unsaved_views"):
            message += " What the deleted files held is saved, and the next run brings it in."
        return self._back_in_service(self.otherwise, message, self.trouble)

    def _back_in_service(self, result: str, message: str, trouble: Trouble | None) -> Ending:
        if trouble:
            return FAILED, f"{message} {_advice(trouble._replace(kind=verification.SERVICE))}"
        if self.journal.data.get("may_yet_exit"):
            return result, f"{message} Hermes never stopped. If it exits after all, the next run starts it."
        return result, f"{message} Hermes runs on it again." if self.running else message

    def _judge(self, downtime: Downtime) -> Ending:
        trouble = self.trouble
        remark = "" if self.running else " No Hermes service was running, so none was started."
        if not trouble:
            self._begin_a_new_history()
            tried, imported = self._tried, self.journal.data.get("imported_turns")
            if imported and imported["problem"]:
                unsaved = f"Not every unsaved turn was brought in: {imported['problem']}. Their files are as they were."
                return FAILED, f"{self._in_place}, and {tried}. {unsaved}{remark}"
            return RECOVERED, f"{self._in_place}, and {tried}.{remark}"
        if trouble.kind == verification.STORE and self.swapped:
            return self._roll_back(trouble, downtime)
        return FAILED, f"{self._in_place}{' and was kept' if self.swapped else ''}, but {_advice(trouble)}{remark}"

    def _begin_a_new_history(self) -> None:
        """Takes a snapshot now if the last point would make the probe misjudge the new store. That can happen when the
        operator chose the store, or when its messages were renumbered."""
        store, kind, report = self.store, self.journal.kind, self.journal.report()
        if not (self.swapped and report):
            return
        with suppress(StatedbError, OSError):
            history.settle(store, self.journal.path(steps.AS_BUILT))
            past = history.history(store)
            judged = losses.judge(history.in_store(store, partial(landmarks.look, asked=[past])), past)
            # After a merge, old snapshots show restored rows as deleted. After a wipe, they have another identity.
            is_chosen = kind.starts_over or kind.undoes
            was_wiped = self.journal.data.get("verdict") == WIPED
            has_other_rows = bool(is_chosen or kind.from_a_copy or judged.findings or judged.new or was_wiped)
            # In a new file, a change to the few rows of another database would look like a wipe.
            if past and (has_other_rows or kind.archives or not store.has_sessions):
                take.after_an_operation(store, starts_over=is_chosen, has_other_rows=has_other_rows)

    def _put_old_store_back(self, all_seen: bool) -> tuple[int, bool]:
        store = self.store
        return store.runtime.call(catch_up.roll_back, store.path, self.journal.folder, all_seen, not store.has_sessions)

    def _roll_back(self, trouble: Trouble, downtime: Downtime) -> Ending:
        failure = f"The new {self._noun} failed after the start ({trouble.message})."
        if not self.journal.data.get("takes_writes"):
            fault = "took no writes either" if self.store.has_sessions else "is no better"
            return FAILED, f"{failure} It was kept, because the old one {fault}. Run this again."
        if self.journal.has(steps.DELETED):
            lacking = "the old one lacks what the deleted files held"
            return FAILED, f"{failure} It was kept, because {lacking}. Run this again."
        try:
            carried, is_unsure = downtime.offline(self.journal, steps.ROLL_BACK, self._put_old_store_back)
            doubt = " It could not all be read, so some of them may be only in that file." if is_unsure else ""
            result = ROLLED_BACK
            self._settle_archives()
            message = (
                f"{failure} Find the cause, then run this again. The old {self._noun} is back, with the {carried} "
                f"rows written since; the failed one is in {self.journal.path(steps.FAILED)}.{doubt}"
            )
        except Exception as error:
            result, message = FAILED, f"{failure} It was kept, because {str(explain(error)).rstrip('.')}."
        down = verification.verify_running(self.running, self.settings, downtime.start())
        return self._back_in_service(result, message, down)


def _advice(trouble: Trouble) -> str:
    what = trouble.message.rstrip(".")
    if trouble.kind == verification.SERVICE:
        return f"Hermes did not start: {what}. Read Hermes' log, and start it by hand."
    if trouble.kind == verification.HANDLES:
        return f"{what}. Find what deletes the sidecars, and do not restart that process: run this again."
    return f"it could not be proven to work: {what}. " + advice("Run {health}.")
