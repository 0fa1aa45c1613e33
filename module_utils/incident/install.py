"""Steps 5 and 6, and their undoing. They run as the Hermes user, under Hermes' interpreter, while
Hermes is stopped."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from contextlib import ExitStack
from typing import Any

from ..errors import StatedbError, Unreadable
from ..health import foreign_wal
from ..hermes.tables import LEASES
from ..host import capture, files, holders
from ..host.lease import Lease
from ..salvage import delta, recover
from ..salvage.delta import Changes
from ..salvage.report import Report
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from ..sqlitefile.schema import Schema
from . import successor
from .journal import AFTER_STOP, CAPTURE, FAILED, REPLACED, REPORT, WORK
from .settings import objection
from .swap import swap


def catch_up_and_swap(
    path: str, folder: str, named: list[str], found: list[str], accept_loss: int, command: str, all_seen: bool
) -> None:
    """`all_seen`: root has scanned every process and found no holder, which has to do without leases."""
    captured = os.path.join(folder, CAPTURE, os.path.basename(path))
    report = files.read_json(os.path.join(folder, REPORT))
    with _lease(path, all_seen) as lease:
        changes = _changes(captured, path, lease, _left_out(report))
        reason = changes.doubts[0] if changes.doubts else _install(changes, report, path, folder, lease)
    if not reason:
        return
    # More happened than rows being written. The full salvage can weigh that; it only takes longer.
    stopped = successor.keep_state(path, os.path.join(folder, AFTER_STOP))
    states = [captured, stopped] if changes.went_back else [stopped, captured]
    report = successor.build_from([*states, *named], found, folder, {states[0]: path})
    report["notes"].append(f"It was built again while Hermes was stopped, because {reason}.")
    report["rebuilt_after_stop"] = True
    refusal = objection(report, accept_loss, command)
    if refusal:
        raise StatedbError(f"The store changed after its capture: {reason}. {refusal}")
    _install_rebuilt(report, stopped, path, folder, all_seen)


def take_back(path: str, folder: str, log: str, accept_loss: int, command: str, all_seen: bool) -> None:
    """Bring into the store the commits of a deleted WAL whose holder ended without a checkpoint."""
    stopped = successor.keep_state(path, os.path.join(folder, AFTER_STOP))
    with_log = successor.keep_state(path, os.path.join(folder, CAPTURE))
    files.copy(log, with_log + "-wal")
    with PageFile(stopped) as before, PageFile(with_log) as after:
        if foreign_wal.judge(Database(after)):
            raise StatedbError("They no longer fit the store, which another process has written to since.")
        changes = delta.between(Database(before), Database(after), LEASES)
    if changes.counts() or changes.doubts:
        report = successor.build_from([stopped, with_log] if changes.went_back else [with_log, stopped], [], folder, {})
        refusal = objection(report, accept_loss, command)
        if refusal:
            raise StatedbError(refusal)
        _install_rebuilt(report, stopped, path, folder, all_seen)
        shutil.rmtree(os.path.join(folder, WORK))


def roll_back(path: str, folder: str, all_seen: bool) -> dict[str, Any]:
    """Put the old store back, with the rows that were written to the new one."""
    old = os.path.join(folder, REPLACED, os.path.basename(path))
    restored = os.path.join(folder, WORK, "restored.db")
    files.copy(old, restored)
    with PageFile(old, log="valid") as pages:
        capture.fold(pages, restored)
    with _lease(path, all_seen) as lease:
        changes = _changes(os.path.join(folder, WORK, recover.TRIED), path, lease, set(LEASES))
        try:
            delta.apply(changes, restored, check_search=False)
        except delta.NotApplicable as error:
            raise StatedbError(f"the old store cannot take what was written since ({error})") from None
        swap(path, lease, restored, os.path.join(folder, FAILED))
    return {"carried": sum(len(rows) for rows in changes.written.values()), "doubts": changes.doubts}


def _install_rebuilt(report: Report, stopped: str, path: str, folder: str, all_seen: bool) -> None:
    with _lease(path, all_seen) as lease:
        changes = _changes(stopped, path, lease, _left_out(report))
        if changes.doubts or changes.counts() or _install(changes, report, path, folder, lease):
            raise StatedbError(f"Something wrote to {path} while Hermes was stopped. Find it with statedb fd-check.")


def _install(changes: Changes, report: Report, path: str, folder: str, lease: Lease) -> str | None:
    """Returns why the changes could not be applied, if so."""
    new = os.path.join(folder, WORK, recover.BUILT)
    try:
        growth = delta.apply(changes, new) if changes.counts() or changes.sequences else Counter()
    except delta.NotApplicable as error:
        return f"its last changes did not apply ({error})"
    for name, rows in growth.items():
        table = report["tables"][name]
        table["rows"] += rows
        table["rows_by_source"][path] = table["rows_by_source"].get(path, 0) + rows
    for source in report["sources"]:
        source["rows_used"] += sum(growth.values()) * (source["path"] == path)
    report.update(catch_up=changes.counts(), output=path, new_file=holders.identity(new))
    files.write_json(os.path.join(folder, REPORT), report)
    swap(path, lease, new, os.path.join(folder, REPLACED))
    return None


def _lease(path: str, all_seen: bool) -> Lease:
    lease = Lease(path)
    if not lease.granted and not all_seen:
        os.close(lease.fd)
        raise StatedbError(
            f"No lease can be had on {path}, so only root can prove that nobody holds it. Run this with -b."
        )
    return lease


def _left_out(report: Report) -> set[str]:
    return {*LEASES, *(name for name, table in report["tables"].items() if table["dropped"])}


def _changes(before: str, path: str, lease: Lease, left_out: set[str]) -> Changes:
    states = []
    with ExitStack() as stack:
        for name, fd in ((before, None), (path, lease.fd)):
            try:
                states.append(Database(stack.enter_context(PageFile(name, fd=fd))))
            except Unreadable:
                continue
        if len(states) == 2:
            return delta.between(states[0], states[1], left_out)
    # Nothing can have been written to a file that was no database, and still is none.
    return Changes(Schema(()), doubts=["the damage changed"] * len(states))
