"""Steps 5 and 6 (catch up and swap), and their rollback. They run as the Hermes user, under Hermes' interpreter, while
Hermes is stopped."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from ...errors import Busy, StatedbError
from ...hermes import repair_locks
from ...hermes.tables import LEASES, MESSAGES
from ...host import capture, files
from ...host.accounts import NeedsRoot
from ...host.lease import Lease
from ...host.records import BadRecord
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...sqlitefile.leaves import PageSet
from ...sqlitefile.schema import Schema
from ...writer import apply
from ...writer.changes import Changes
from .. import build, captures, late_rows
from ..consent import Consent, objection
from ..diff import by_page, rebase
from ..journal import AFTER_STOP, CAPTURE, FAILED, REPLACED, REPORT, STAGED, WORK, read_report
from ..operations import archive, deleted_files, finished_work, left_behind
from ..operations.request import BuildRequest, NothingToDo
from .swap import swap

_LONGEST_VISIT = 10.0


def catch_up_and_swap(
    path: str, folder: str, request: BuildRequest, seen: list[str], consent: Consent, all_seen: bool
) -> None:
    """`seen` lists the views that were saved at the stop. `all_seen` means that root scanned every process and found no
    holder, which has to suffice where leases are not available."""
    with _repair_locks(path, bool(request.database)):
        _Installation(path, folder, request, consent, all_seen).run(seen)


def roll_back(path: str, folder: str, all_seen: bool, has_visitors: bool = False) -> tuple[int, bool]:
    """Put the old store back, with the rows that were written to the new one. Returns the number of those rows, and
    whether some may have been missed."""
    restored = capture.whole_copy(os.path.join(folder, REPLACED, os.path.basename(path)), os.path.join(folder, STAGED))
    with _repair_locks(path, has_visitors), _lease(path, all_seen, has_visitors) as lease:
        changes = late_rows.between(os.path.join(folder, WORK, recover.TRIED), path, lease, set(LEASES))
        try:
            apply.apply(changes, restored, is_sound=False, adapt=rebase.rebase)
        except apply.NotApplicable as error:
            cause = f"the old store cannot take what was written since ({error})"
            raise StatedbError(cause, code="cannot_roll_back") from None
        swap(path, lease, restored, os.path.join(folder, FAILED), has_visitors=has_visitors)
    return sum(len(rows) for rows in changes.written.values()), bool(changes.doubts)


class _Installation:
    def __init__(self, path: str, folder: str, request: BuildRequest, consent: Consent, all_seen: bool) -> None:
        self.path, self.folder, self.request, self.consent, self.all_seen = path, folder, request, consent, all_seen
        self._new, self._has_visitors = os.path.join(folder, STAGED), bool(request.database)
        self._captured, self._stopped = (late_rows.copy_in(path, folder, each) for each in (CAPTURE, AFTER_STOP))

    def run(self, seen: list[str]) -> None:
        report, earlier = None, deleted_files.beside(self._captured)
        with suppress(BadRecord):
            report = read_report(self.folder)
        if not self.request.kind.takes_deleted_files and deleted_files.at_stake(seen):
            message = "Files were deleted under Hermes just before the stop."
            raise StatedbError(message, step("Run {recover} first."), code="recover_first")
        if report and report.get("caught_up_early"):
            self._captured = os.path.join(self.folder, late_rows.SECOND)
        reason: str | None
        went_back = False
        if report and self._has_visitors and (report.get("new_file") or files.exists(self._stopped)):
            reason = "a swap was called off"  # and the new file is no longer that of the capture
        elif report:
            with self._lease() as lease:
                changes = self._since_capture(report, lease, earlier, seen)
                reason, went_back = self._install(changes, report, lease), changes.went_back
        elif files.exists(self._new) or not (self.request.kind.repairs and self.request.is_sound):
            reason = "the report of the prepared store could not be read"
        else:
            reason = "the deleted files held rows" if deleted_files.at_stake(seen) else None
        if reason:
            self._build_again(reason, [*earlier, *seen], went_back)

    def _since_capture(self, report: Report, lease: Lease | None, earlier: list[str], seen: list[str]) -> Changes:
        """Returns the changes to the file that the new store was built on. A change to any other view is a doubt."""
        left_out, survey = late_rows.left_out_of(report), os.path.join(self.folder, WORK, late_rows.SURVEY)
        before = {deleted_files.name_of(view): view for view in earlier}
        by_view: dict[str | None, Changes] = {}
        by_view[None] = late_rows.between(self._captured, self.path, lease, left_out, survey)
        unknown = []
        for view in deleted_files.latest(seen):
            name = deleted_files.name_of(view)
            if name in before:
                by_view[name] = late_rows.between(before[name], view, None, left_out)
            else:
                unknown.append(view)
        changes = by_view.pop(report.get("base_view"), None) or Changes(Schema(()))
        if deleted_files.at_stake(unknown) or any(each.counts() or each.doubts for each in by_view.values()):
            changes.doubts.append("a process on deleted files went on writing")
        return changes

    def _build_again(self, reason: str, seen: list[str], went_back: bool) -> None:
        """Rebuild from the stopped store. That is slower than catching up, but handles more than row changes."""
        with ExitStack() as stack:
            # Visitors have to wait meanwhile, or a busy database would never be found unchanged.
            lease = stack.enter_context(self._lease()) if self._has_visitors else None
            files.make_folder(os.path.dirname(self._stopped))
            if lease and lease.granted:
                captures.copy_leased(self.path, lease, self._stopped)
            else:
                captures.copy_store(self.path, self._stopped, self.request.operation)
            files.sync_tree(os.path.dirname(self._stopped))
            stamp = _stamp(self.path)
            if report := self._built_again(reason, seen, went_back):
                lease = lease or stack.enter_context(self._lease())
                if _stamp(self.path) != stamp:
                    cause = f"Something wrote to {self.path} while Hermes was stopped."
                    raise StatedbError(f"{cause} Find it with statedb fd-check.", code="store_changed")
                self._swap(report, lease)

    def _built_again(self, reason: str, seen: list[str], went_back: bool) -> Report | None:
        copies, report = [self._stopped], None
        if self.request.kind.repairs and files.exists(self._captured):
            copies.append(self._captured)
        with suppress(NothingToDo):
            report = build.build(self.path, copies[::-1] if went_back else copies, seen, self.folder, self.request)
        if not report:
            return None
        report["notes"].append(f"It was built again while Hermes was stopped, because {reason}.")
        report["rebuilt_after_stop"] = True
        self._ask_again(report, f"The store changed after its capture: {reason}.")
        return report

    def _lease(self) -> AbstractContextManager[Lease | None]:
        return _lease(self.path, self.all_seen, self._has_visitors)

    def _install(self, changes: Changes, report: Report, lease: Lease | None) -> str | None:
        """Catch up and swap. Returns the reason if the changes could not be applied, else None."""
        if (changes.counts() or changes.doubts) and not self._can_catch_up(report):
            return "rows were written meanwhile"
        if self.request.kind.starts_over:
            added = changes.written.get(MESSAGES, {}).keys() - changes.earlier.get(MESSAGES, {}).keys()
            report = left_behind.add_loss(report, len(added))
            self._ask_again(report, "Hermes stored more messages after the capture.")
            finished_work.catch_up(report, changes, self._new)
            with ExitStack() as stack:
                left_behind.pass_on(by_page.opened(self.path, lease, stack), self._new)
        elif changes.doubts:
            return changes.doubts[0]
        elif reason := late_rows.apply_to_new(changes, report, self.path, self.folder, self.request):
            return reason
        is_of_the_second = report.get("caught_up_early") and not report.get("base_view")
        self._swap(report, lease, changes.unlike if is_of_the_second else None)
        return None

    def _can_catch_up(self, report: Report) -> bool:
        """Only messages can be found again under other ids, or be counted as left behind one by one."""
        kind = self.request.kind
        return not (kind.has_older_layout or (self.request.database and (report.get("united") or kind.starts_over)))

    def _ask_again(self, report: Report, why: str) -> None:
        if refusal := objection(report, self.consent):
            raise StatedbError(f"{why} {refusal.cause}", *refusal.steps, code=refusal.code)

    def _swap(self, report: Report, lease: Lease | None, unlike: PageSet | None = None) -> None:
        archive.require_whole(report)
        report = {"catch_up": {}, **report, "output": self.path, "new_file": files.identity(self._new)}
        files.write_json(os.path.join(self.folder, REPORT), report)
        swap(
            self.path,
            lease,
            self._new,
            os.path.join(self.folder, REPLACED),
            has_visitors=self._has_visitors,
            unlike=unlike,
        )


def _repair_locks(path: str, is_another: bool) -> AbstractContextManager[None]:
    return nullcontext() if is_another else repair_locks.held(path)


def _after_visitors(path: str) -> Lease:
    deadline = time.monotonic() + _LONGEST_VISIT
    while time.monotonic() < deadline:
        with suppress(Busy):
            return Lease(path)
        time.sleep(0.005)
    return Lease(path)


@contextmanager
def _lease(path: str, all_seen: bool, has_visitors: bool) -> Iterator[Lease | None]:
    """Yields a lease on the store, or None if the store is missing."""
    if not files.exists(path):
        yield None
        return
    with _after_visitors(path) if has_visitors else Lease(path) as lease:
        if not lease.granted and not all_seen:
            raise NeedsRoot(f"No lease can be had on {path}, so only root can prove that nobody holds it.")
        yield lease


def _stamp(path: str) -> list[tuple[int, int, int]]:
    return [capture.fingerprint(name) for name in (path, path + "-wal") if files.exists(name)]
