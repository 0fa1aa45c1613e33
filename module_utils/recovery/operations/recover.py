"""Recovery and merge: builds a new store from the store's own rows, wherever they survive."""

from __future__ import annotations

import os

from ...catalog.archived import absence
from ...errors import StatedbError, Unreadable
from ...hermes.tables import MESSAGES
from ...host import disk
from ...next_step import step
from ...salvage import recover
from ...salvage.formats import Report
from ...salvage.sources.lineage import ANCESTOR, DIVERGED, FOREIGN
from . import deleted_files, finished_work, restore
from .request import BuildRequest, NothingToDo

OVERWRITTEN = (
    "If a second process used the store after its WAL was deleted, what that one wrote may have been "
    "overwritten without a trace."
)


def mend(states: list[str], seen: list[str], request: BuildRequest, work: str, predict: bool) -> Report | None:
    """`states` are copies of the store, best first, and `seen` its views. Returns None if no new store is needed."""
    seen = deleted_files.at_stake(deleted_files.latest([*request.earlier_views, *seen]))
    if request.is_sound and not seen:
        return None
    with disk.scratch(work) as scratch:
        base, named, found, options, labels = None, states, request.found, request.options, request.labels
        if seen:
            label = request.labels[states[0]]
            base, named, options, labels = deleted_files.arrange(states[0], seen, label, scratch, options)
            found = [*states[1:], *found]
        if request.is_wiped:
            held = any(deleted_files.name_of(view).startswith(deleted_files.OWN_FILE) for view in seen)
            options = options._replace(after_wipe=True, reached=request.highest_id, holds_the_past=held)
        options = options._replace(archived=absence.kept_safe(request.shelves, request.labels[states[0]]))
        labels, named = {**request.labels, **labels}, [*named, *request.named]
        try:
            report = recover.build(named, found, work, labels=labels, options=options, predict=predict)
        except Unreadable as error:
            by_hand = step("Add it with {extra_sources}.")
            upload = step("For one on the workstation, run {restore} with {restore_upload}.", otherwise=by_hand)
            reset = step("With none at all, run {reset}.")
            if request.database:
                reset = step("With none at all, move the file away and run {snapshot}.", snapshot_accept=True)
            raise StatedbError(error.cause, *error.steps, upload, reset, code="no_copy") from None
    finished_work.carry_over(report, [*states, *seen], os.path.join(work, recover.BUILT))
    if request.database and (request.is_wiped or report["sources"][0]["problem"]):
        finished_work.note_open_tasks(report, [*states, *seen], os.path.join(work, recover.BUILT))
    if report["complete"] and any(deleted_files.name_of(view).startswith(deleted_files.OWN_WAL) for view in seen):
        report.update({"complete": False, "notes": [*report["notes"], OVERWRITTEN]})
    diverged = any(each["relation"] == DIVERGED and each["rows_used"] for each in report["sources"])
    united = bool(seen) or diverged or report.get("united", False)
    return {**report, "base_view": base and deleted_files.name_of(base), "united": united}


def merge(state: str, request: BuildRequest, work: str) -> Report:
    """Add the other file's rows. What that file has lost was never in the store, so it does not count as loss."""
    restore.require_own(state, request, work)
    options = restore.options(request)._replace(merge=True, remembered=request.remembered)
    report = recover.build([state, *request.named], request.found, work, labels=request.labels, options=options)
    theirs = report["sources"][1 : 1 + len(request.named)]
    for source in theirs:
        if source["problem"] or source["relation"] in (None, FOREIGN):
            reason = (
                source["problem"]
                or f"{source['path']} is a copy of another {'database' if request.database else 'store'}."
            )
            raise StatedbError(reason, step("Name another file in {restore_from}."), code="unusable_copy")
    withheld = sum(len(table["withheld_keys"]) for table in report["tables"].values()) if request.database else 0
    if not (withheld or any(source["rows_used"] for source in theirs)):
        raise NothingToDo(f"The {'database' if request.database else 'store'} has every row that this file holds.")
    is_continued = all(source["relation"] == ANCESTOR for source in theirs)
    finished_work.carry_over(report, [state], os.path.join(work, recover.BUILT), is_continued=is_continued)
    own = report["sources"][0]["path"]
    added = {name: table["rows"] - table["rows_by_source"].get(own, 0) for name, table in report["tables"].items()}
    report["message_loss"]["at_most"] = withheld
    always = {} if report.get("counts_rows") else {MESSAGES: 0}
    return {**report, "united": True, "added": {**always, **{name: count for name, count in added.items() if count}}}
