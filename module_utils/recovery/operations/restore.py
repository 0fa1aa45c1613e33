"""Restore and reset: builds the new store from a copy, or makes an empty one."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress

from ...backups import to_file
from ...catalog import conversations
from ...errors import StatedbError, Unreadable
from ...hermes import runtime, selftest
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import capture, disk
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.options import Options
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...writer import apply
from ..diff import by_row
from . import left_behind
from .request import NothingToDo, Request


def options(request: Request) -> Options:
    make = to_file.maker(request.named[0] if request.sessions else "", request.sessions)
    return Options(origins=request.origins, make=make)


def restore(state: str, request: Request, work: str) -> Report:
    report = recover.build(request.named, request.found, work, labels=request.labels, options=options(request))
    source = report["sources"][0]
    # Otherwise salvage would silently use another copy that it found, in place of the requested one.
    if source["problem"]:
        raise StatedbError(source["problem"], step("Name another copy in {restore_from}."), code="unusable_copy")
    return _succeed(
        state, report, request, work, f"The store has the conversations of {source['path']}, and no others."
    )


def restore_sessions(state: str, request: Request, work: str) -> Report:
    """The store stays as it is, but for the conversations that are named."""
    with disk.scratch(work) as scratch:
        copy = options(request).make(request.named[0], scratch)
        assert copy
        present = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        with apply.editing(copy.path) as theirs, apply.editing(present) as ours:
            if not conversations.put_back(request.sessions, theirs, ours):
                raise NothingToDo("The store has those conversations just as that copy has them.")
        report = recover.build([present], [], work, labels={present: request.labels[state]})
    source = request.labels.get(request.named[0], request.named[0])
    report["notes"] += [f"These conversations are from {source}: {', '.join(request.sessions)}.", *copy.notes]
    return {**left_behind.account_for(report, state, os.path.join(work, recover.BUILT)), "united": True}


def reset(state: str, request: Request, work: str) -> Report:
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


def _succeed(state: str, report: Report, request: Request, work: str, done_already: str) -> Report:
    new = os.path.join(work, recover.BUILT)
    if MESSAGES not in report["tables"]:
        return report
    report = left_behind.account_for(report, state, new)
    if request.is_sound and not report["left_behind"]["messages"] and _same_conversations(state, new):
        raise NothingToDo(done_already)
    with ExitStack() as stack:
        old = None
        with suppress(Unreadable):
            old = Database(stack.enter_context(PageFile(state)))
        left_behind.pass_on(old, new, request.highest_id)
    return report


def _same_conversations(state: str, new: str) -> bool:
    with disk.scratch(os.path.dirname(new)) as scratch:
        whole = capture.whole_copy(state, os.path.join(scratch, "present.db"))
        return by_row.are_alike(whole, new, (MESSAGES, SESSIONS))
