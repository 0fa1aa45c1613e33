"""Carries what Hermes wrote after the capture into the new store: most while Hermes runs, the rest at the stop."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

from ..errors import StatedbError
from ..hermes.tables import LEASES
from ..host import capture, disk, files
from ..host.lease import Lease
from ..salvage.formats import Report
from ..sqlitefile import resurvey
from ..sqlitefile.pages import CONTENT, PageFile
from ..sqlitefile.schema import Schema
from ..writer import apply
from ..writer.changes import Changes
from .diff import by_page, rebase
from .journal import AS_BUILT, CAPTURE, FOLDED, REPORT, STAGED, WORK, read_report
from .operations import archive, deleted_files, erase
from .operations.request import BuildRequest

SURVEY = "survey"  # of the latest capture
SECOND = STAGED + FOLDED  # the swap makes its copy of the old store from the second capture


def get_ahead(path: str, folder: str, request: BuildRequest) -> None:
    """Catch up with a second capture, and survey it, so that little is left to do while Hermes is stopped."""
    report, captured, second = read_report(folder), copy_in(path, folder, CAPTURE), os.path.join(folder, SECOND)
    with ExitStack() as stack:
        old = by_page.opened(captured, None, stack)
        if not (report and old):
            return
        left_out, has_views = left_out_of(report), report.get("united") or deleted_files.beside(captured)
        survey = by_page.survey_ahead(old, left_out)
        is_plain = request.kind.keeps_the_rows and not has_views
        new = by_page.opened(second, None, stack) if is_plain and _capture_again(path, second) else None
        changes = by_page.between(old, new, left_out, survey) if new else None
        if changes and changes.survey and not (changes.doubts or apply_to_new(changes, report, path, folder, request)):
            survey = changes.survey
            files.write_json(os.path.join(folder, REPORT), {**report, "caught_up_early": True})
        files.write(os.path.join(folder, WORK, SURVEY), resurvey.packed(survey))


def _capture_again(path: str, target: str) -> bool:
    """Only a store with a WAL is copied again, since in any other mode that would hold up Hermes."""
    with suppress(OSError, StatedbError):
        if files.size(path + "-wal"):
            disk.require(os.path.dirname(target), 2 * files.size(path), "a second capture")
            capture.capture(path, target, rescue=False)
            with PageFile(target) as pages:
                if not pages.log.damaged_frames:
                    capture.fold(pages, target)
                    files.remove(target + "-wal")
                    files.sync(target)
                    return True
    for suffix in CONTENT:
        files.remove(target + suffix)
    return False


def apply_to_new(changes: Changes, report: Report, path: str, folder: str, request: BuildRequest) -> str | None:
    """Apply the changes to the new store, and count them in the report. Returns the reason if they did not apply."""
    if reason := archive.objection(changes, report, os.path.join(folder, WORK), request):
        return reason
    if "erased" in report and not erase.leave_out(changes, report["erased"]["sessions"]):
        return "a row that was written meanwhile names an erased conversation"
    apply_to = partial(apply.apply, changes, adapt=rebase.rebase if report.get("united") else None)
    new, is_sound = os.path.join(folder, STAGED), not request.kind.undoes
    try:
        growth = apply_to(new, is_sound=is_sound) if changes.counts() or changes.sequences else Counter()
    except apply.NotApplicable as error:
        return f"its last changes did not apply ({error})"
    as_built = os.path.join(folder, AS_BUILT)
    # Update the as-built copy too, or a rollback would not notice when one of these rows is deleted later.
    if changes.counts() and files.exists(as_built):
        try:
            apply_to(as_built, is_sound=False)
        except apply.NotApplicable:
            report["notes"].append("A rollback could bring back rows from the catch-up that were deleted since.")
    for name in growth.keys() & report["tables"].keys():
        table = report["tables"][name]
        table["rows"] += growth[name]
        table["rows_by_source"][path] = table["rows_by_source"].get(path, 0) + growth[name]
    for source in report["sources"]:
        if source["path"] == path:
            source["rows_used"] += sum(growth.values())
    for name, counts in changes.counts().items():
        total = Counter(report.setdefault("catch_up", {}).get(name, {}))
        total.update(counts)
        report["catch_up"][name] = dict(total)
    return None


def copy_in(path: str, folder: str, place: str) -> str:
    return os.path.join(os.path.realpath(os.path.join(folder, place)), os.path.basename(path))


def left_out_of(report: Report) -> set[str]:
    return {*LEASES, *(name for name, table in report["tables"].items() if table["dropped"])}


def between(before: str, after: str, lease: Lease | None, left_out: set[str], survey: str = "") -> Changes:
    with ExitStack() as stack:
        old, new = by_page.opened(before, None, stack), by_page.opened(after, lease, stack)
        if old and new:
            known = None
            with suppress(OSError, zlib.error), open(survey, "rb") as file:
                os.unlink(survey)  # a swap that is called off changes the second capture
                known = resurvey.unpacked(file.read(), old.pages)
            return by_page.between(old, new, left_out, known)
    # If the file was unreadable before and still is, nothing can have been written to it.
    return Changes(Schema(()), doubts=["the damage changed"] if old or new else [])
