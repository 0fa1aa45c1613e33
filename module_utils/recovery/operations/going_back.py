"""Going back after an upgrade: the new store is the pinned one, with what was written since.

It keeps the pinned tables, columns, triggers and migration marks, so the old Hermes knows it and the next upgrade is
whole.
"""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress

from ...catalog.unpack import unpack
from ...errors import StatedbError, Unreadable
from ...hermes import marks, runtime, selftest
from ...hermes.tables import MESSAGE_IDENTITY, MESSAGES, is_store
from ...host import capture, disk
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import LeftBehind, Report
from ...salvage.merge.branch import left_out
from ...salvage.merge.table_output import keys
from ...salvage.options import Options
from ...sqlite_errors import is_of_the_disk
from ...sqlitefile.database import Database, schema_of
from ...sqlitefile.pages import PageFile
from ...sqlitefile.schema import Schema
from ...text import counted
from ...writer import checks
from ...writer.apply import NotApplicable
from ...writer.connection import REFUSALS
from ..diff import by_page
from . import finished_work, left_behind
from .carrying import Carried, carry
from .request import BuildRequest, NothingToDo

_KEYS_KEPT = 1000


def after_a_failure(state: str, request: BuildRequest, work: str) -> Report:
    return build(state, request.named[0], work, has_failed=True, labels=request.labels, erased=request.erased)


def days_later(state: str, request: BuildRequest, work: str) -> Report:
    with disk.scratch(work) as scratch:
        if request.database and _layout(state) == _layout(unpack(request.named[0], scratch).path):
            raise NothingToDo("The upgrade has not changed the layout of this database, so it stays as it is.")
    return build(state, request.named[0], work, has_failed=False, labels=request.labels, erased=request.erased)


def build(
    present: str,
    pinned: str,
    work: str,
    *,
    has_failed: bool,
    labels: dict[str, str] | None = None,
    erased: dict[str, float] | None = None,
) -> Report:
    """An upgrade that `has_failed` is not believed: what it removed or rewrote comes back, and its store may be in any
    state. Otherwise, what was deleted since stays deleted."""
    new, label = os.path.join(work, recover.BUILT), (labels or {}).get(pinned, pinned)
    with disk.scratch(work) as scratch:
        copy = _copy(unpack(pinned, scratch).path, scratch, "pinned.db")
        carried = _after_a_failure(present, copy, scratch) if has_failed else _days_later(present, copy, scratch)
        report = recover.build(
            [copy], [], work, labels={copy: label}, options=Options(is_sound=True, erased=erased or {})
        )
    if is_store(schema_of(new)):
        finished_work.carry_over(report, [present], new)
        report = left_behind.account_for(report, present, new, MESSAGE_IDENTITY)
    elif carried.misfits and not has_failed:
        counts = {name: len(found) for name, found in carried.misfits.items()}
        listed = {name: keys(found[:_KEYS_KEPT]) for name, found in carried.misfits.items()}
        report["left_behind"] = LeftBehind(rows=counts, keys=listed)
        report = left_behind.add_loss(report, sum(counts.values()))
    with ExitStack() as stack:
        left_behind.pass_on(by_page.opened(present, None, stack), new)
    report["notes"] += _notes(carried, new, "the file that was replaced")
    return {**report, "carried": carried.counts}


def keep_the_layout(state: str, report: Report, work: str) -> Report:
    """For a restore, whose copy was built in `work`. If that is of a later release than both the sound store and the
    installed Hermes, as after going back, its rows go into the store's layout."""
    new, hermes = os.path.join(work, recover.BUILT), runtime.here()
    if not (hermes.is_hermes and _is_a_newer_store(new, state)):
        return report
    # Hermes may have been upgraded without having opened the store yet.
    warning = hermes.in_home(work).call(selftest.if_too_new, path=new)
    if not warning:
        return report
    with disk.scratch(work) as scratch:
        layout = _copy(state, scratch, "layout.db")
        carried = _days_later(new, layout, scratch)
        if MESSAGES in carried.misfits:
            raise _does_not_fit(counted(len(carried.misfits[MESSAGES]), "messages"))
        fitted = recover.build([layout], [], scratch, options=Options(is_sound=True))
        for name in (recover.BUILT, recover.TRIED):
            os.replace(os.path.join(scratch, name), os.path.join(work, name))
    notes = [each for each in report["notes"] if each != warning]
    return {
        **report,
        "verified": fitted["verified"],
        "checks_passed": fitted["checks_passed"],
        "problems": fitted["problems"],
        "tables": {name: report["tables"].get(name, table) for name, table in fitted["tables"].items()},
        "notes": [*notes, *_notes(carried, new, report["sources"][0]["path"])],
    }


def _days_later(present: str, copy: str, scratch: str) -> Carried:
    try:
        return carry(_copy(present, scratch, "present.db"), copy, has_failed=False)
    except (NotApplicable, Unreadable, *REFUSALS) as error:
        if is_of_the_disk(error):
            raise
        raise _does_not_fit(checks.said(error)) from None


def _after_a_failure(present: str, copy: str, scratch: str) -> Carried:
    try:
        return carry(_copy(present, scratch, "present.db"), copy, has_failed=True)
    except (NotApplicable, Unreadable, FileNotFoundError, *REFUSALS) as error:
        if is_of_the_disk(error):
            raise
    with suppress(Unreadable, FileNotFoundError, NotApplicable):
        if not recover.build([present], [], scratch)["sources"][0]["problem"]:
            return carry(os.path.join(scratch, recover.BUILT), copy, has_failed=True)
    return Carried(Schema(()))


def _copy(path: str, scratch: str, name: str) -> str:
    disk.require(scratch, disk.database_size(path), "a copy of the store")
    return capture.whole_copy(path, os.path.join(scratch, name))


def _notes(carried: Carried, new: str, where: str) -> list[str]:
    if not carried.schema.tables:
        return ["Nothing can be read of the file that the upgrade left."]
    misfits = (f"{counted(len(found), 'rows')} of {name}" for name, found in carried.misfits.items())
    notes = [f"The older layout cannot take {each}, which you will find in {where}." for each in misfits]
    return [*notes, *left_out(carried.schema, schema_of(new), where)]


def _does_not_fit(why: str) -> StatedbError:
    cause = f"What the newer Hermes has written does not fit into the older layout ({why})."
    return StatedbError(cause, step("Install the newer Hermes again, and run {health}."), code="cannot_roll_back")


def _is_a_newer_store(copy: str, state: str) -> bool:
    with suppress(Unreadable, FileNotFoundError), PageFile(copy) as theirs, PageFile(state) as ours:
        newer, older = Database(theirs), Database(ours)
        return is_store(newer.schema) and is_store(older.schema) and marks.is_newer(newer, older)
    return False


def _layout(path: str) -> list[object]:
    definitions = {each.sql for name, each in schema_of(path).entries.items() if not name.startswith("sqlite_")}
    return [definitions, marks.at(path)]
