"""Rollback: the store as it was before an operation, plus what has been written since."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import closing
from functools import partial

from ...errors import StatedbError, Unreadable
from ...health import probe
from ...hermes.tables import LEASES, MESSAGES
from ...host import capture, disk, files
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.report import report as reports
from ...sqlitefile.database import Database
from ...sqlitefile.pages import PageFile
from ...writer import apply
from ...writer.connection import connect
from ..diff import by_row, rebase
from . import left_behind
from .request import Request


def undo(state: str, request: Request, work: str) -> Report:
    """The old file itself is put back, with any damage that it had. It must at least accept writes."""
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
            raise _cannot(f"it cannot take what was written since ({error})", old) from None
    files.copy(new, tried)
    checked = probe.examine_copy(tried)
    if checked["takes_writes"] is False or not checked["counts"]:
        raise _cannot("Hermes could not write to it", old)
    rows = {name: Counter({old: count}) for name, count in {**_readable(new), **checked["counts"]}.items()}
    report = reports.of_copy(old, rows, verified=not checked["findings"])
    report["notes"] += [f"It has its old fault again: {each['message']}." for each in checked["findings"]]
    return {**left_behind.account_for(report, state, new), "united": True, "carried": changes.counts()}


def _readable(path: str) -> dict[str, int]:
    """Count the readable messages from the pages, since the probe does not count a damaged table."""
    with PageFile(path) as pages:
        database = Database(pages)
        tree = database.survey_with(database.schema, only={MESSAGES}).trees.get(MESSAGES)
    return {MESSAGES: tree.cell_count} if tree else {}


def _cannot(reason: str, old: str) -> StatedbError:
    merge = step("To take rows from it, run {restore}.", merge=True, restore_from=old)
    return StatedbError(f"The old store cannot go back, because {reason}.", merge, code="cannot_roll_back")
