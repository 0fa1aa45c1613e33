"""Restore, reset and rollback: the new store is a copy, an empty one, or the one that an operation replaced."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

from ...catalog import conversations
from ...errors import StatedbError, Unreadable
from ...health import probe
from ...hermes import runtime, selftest
from ...hermes.tables import LEASES, MESSAGES, SESSIONS
from ...host import capture, disk, files
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.options import Options
from ...salvage.report import report as reports
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...writer import apply
from ...writer.connection import REFUSALS, connect
from ..diff import by_page, by_row, rebase
from . import finished_work, left_behind
from .request import BuildRequest, NothingToDo


def options(request: BuildRequest) -> Options:
    return Options(origins=request.origins, only=dict.fromkeys(request.named[:1], request.sessions))


def restore(state: str, request: BuildRequest, work: str) -> Report:
    report = _from_the_copy(request, work)
    done_already = f"The store has the conversations of {report['sources'][0]['path']}, and no others."
    return _succeed(state, report, request, work, done_already)


def restore_sessions(state: str, request: BuildRequest, work: str) -> Report:
    """The store stays as it is, but for the conversations that are named."""
    with disk.scratch(work) as scratch:
        copy = _from_the_copy(request, scratch)
        present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        finished_work.carry_over(copy, [present], os.path.join(scratch, recover.BUILT))
        with apply.editing(os.path.join(scratch, recover.BUILT)) as theirs, apply.editing(present) as ours:
            if not conversations.put_back(request.sessions, theirs, ours):
                raise NothingToDo("The store has those conversations just as that copy has them.")
        report = recover.build([present], [], work, labels={present: request.labels[state]})
    source, doubted = copy["sources"][0], copy.get("in_doubt", [])
    report["notes"] += [
        f"These conversations are from {source['path']}: {', '.join(request.sessions)}.",
        *source["notes"],
        *doubted,
    ]
    if "already_done" in copy:
        report["already_done"] = copy["already_done"]
    if "may_repeat" in copy:
        report["may_repeat"] = copy["may_repeat"]
    if doubted:
        report.update({"complete": False, "in_doubt": doubted, "message_loss": copy["message_loss"]})
    return {**left_behind.account_for(report, state, os.path.join(work, recover.BUILT)), "united": True}


def reset(state: str, request: BuildRequest, work: str) -> Report:
    hermes = runtime.here()
    if not hermes.is_hermes:
        raise StatedbError(
            "Only Hermes can make an empty store, and its interpreter was not found.",
            step("Set {hermes_python}."),
            code="no_interpreter",
        )
    with disk.scratch(work) as home:
        empty = os.path.join(home, "state.db")
        hermes.in_home(home).call(selftest.create_store, path=empty)
        report = recover.build([empty], [], work, labels={empty: "an empty store of this Hermes"})
    return _succeed(state, report, request, work, "The store is empty already.")


def roll_back(state: str, request: BuildRequest, work: str) -> Report:
    """Put back the old file, with any damage that it had and what was written since. It must at least accept writes."""
    (old, as_built), new, tried = request.named, os.path.join(work, recover.BUILT), os.path.join(work, recover.TRIED)
    with disk.scratch(work) as scratch:
        present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        changes = by_row.between(as_built, present, LEASES)
        try:
            capture.whole_copy(old, new)
            with closing(connect(present)) as connection:
                origin = apply.Target(connection, changes.schema)
                apply.apply(changes, new, is_sound=False, adapt=partial(rebase.rebase, origin=origin))
        except (apply.NotApplicable, Unreadable) as error:
            raise _cannot_go_back(f"it cannot take what was written since ({error})", old) from None
    files.copy(new, tried)
    checked = probe.examine_copy(tried)
    if checked["takes_writes"] is False or not checked["counts"]:
        raise _cannot_go_back("Hermes could not write to it", old)
    rows = {name: Counter({old: count}) for name, count in {**_readable(new), **checked["counts"]}.items()}
    report = reports.of_copy(old, rows, verified=not checked["findings"])
    try:
        # Work that only the old store has was out of Hermes' reach meanwhile, and so is still owed.
        finished_work.carry_over(report, [state, old], new)
    except REFUSALS:
        raise _cannot_go_back("it cannot record what Hermes has finished since", old) from None
    report["notes"] += [f"It has its old fault again: {each['message']}." for each in checked["findings"]]
    return {**left_behind.account_for(report, state, new), "united": True, "carried": changes.counts()}


def _from_the_copy(request: BuildRequest, work: str) -> Report:
    report = recover.build(request.named, request.found, work, labels=request.labels, options=options(request))
    # Otherwise salvage would silently use another copy that it found, in place of the requested one.
    if problem := report["sources"][0]["problem"]:
        raise StatedbError(problem, step("Name another copy in {restore_from}."), code="unusable_copy")
    return report


def _succeed(state: str, report: Report, request: BuildRequest, work: str, done_already: str) -> Report:
    new = os.path.join(work, recover.BUILT)
    if MESSAGES not in report["tables"]:
        return report
    report = left_behind.account_for(report, state, new)
    is_continued = not request.is_wiped and left_behind.shares_history(state, new)
    finished_work.carry_over(report, [state], new, is_continued=is_continued)
    if request.is_sound and not report["left_behind"]["messages"]:
        with disk.scratch(work) as scratch:
            present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
            if by_row.are_alike(present, new, (MESSAGES, SESSIONS)):
                raise NothingToDo(done_already)
    with ExitStack() as stack:
        left_behind.pass_on(by_page.opened(state, None, stack), new, request.highest_id)
    return report


def _readable(path: str) -> dict[str, int]:
    """Count the readable messages from the pages, since the probe does not count a damaged table."""
    with PageFile(path) as pages:
        database = Database(pages)
        tree = database.survey_with(database.schema, only={MESSAGES}).trees.get(MESSAGES)
    return {MESSAGES: tree.cell_count} if tree else {}


def _cannot_go_back(reason: str, old: str) -> StatedbError:
    merge = step("To take rows from it, run {restore}.", merge=True, restore_from=old)
    return StatedbError(f"The old store cannot go back, because {reason}.", merge, code="cannot_roll_back")
