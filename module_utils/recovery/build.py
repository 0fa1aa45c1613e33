"""Builds an incident's new store from copies of the old one.

All of this runs as the Hermes user, under Hermes' interpreter.
"""

from __future__ import annotations

import os
import shutil
from operator import attrgetter
from typing import TypedDict

from ..errors import explain
from ..hermes.tables import MESSAGES
from ..host import disk, files
from ..salvage.formats import QUARANTINED, Report
from ..salvage.recover import BUILT
from ..writer import lean
from . import operations
from .journal import AS_BUILT, REPORT, STAGED, WORK
from .operations import compact, deleted_files, recover, restore, rollback, unsaved_turns  # noqa: F401 (the builders)
from .operations.request import NothingToDo, Request


# `report` is None if no new store is needed. `reason` then says why, unless Hermes still needs a restart.
class NewStore(TypedDict):
    report: Report | None
    reason: str | None


def rehearse(path: str, state: str, request: Request) -> NewStore:
    return _make(path, [state], deleted_files.beside(state), request, os.path.dirname(state), predict=True)


def build(path: str, states: list[str], seen: list[str], folder: str, request: Request) -> NewStore:
    """Leaves the new store in the incident's folder, ready for the swap."""
    work = os.path.realpath(os.path.join(folder, WORK))
    shutil.rmtree(work, ignore_errors=True)
    files.make_folder(work)
    built = _make(path, states, seen, request, work, predict=False)
    report = built["report"]
    if not report:
        return built
    new, quarantine = os.path.join(work, BUILT), os.path.join(work, QUARANTINED)
    if not request.kind.undoes and report["verified"]:
        lean.build(new, os.path.join(work, AS_BUILT))
        _bring(os.path.join(work, AS_BUILT), os.path.join(folder, AS_BUILT))
    if files.exists(quarantine):
        report["quarantine"] = _bring(quarantine, os.path.join(folder, QUARANTINED))
    # Move it now, so that the swap has little left to flush while Hermes is down.
    _bring(new, os.path.join(folder, STAGED))
    files.write_json(os.path.join(folder, REPORT), report)
    return built


def _make(path: str, states: list[str], seen: list[str], request: Request, work: str, *, predict: bool) -> NewStore:
    request.labels[states[0]] = path
    builder, repairs = attrgetter(request.kind.builder)(operations), request.kind.repairs
    try:
        report = builder(states, seen, request, work, predict) if repairs else builder(states[0], request, work)
    except NothingToDo as reason:
        return {"report": None, "reason": str(reason)}
    if report:
        report["notes"] += request.notes
        if repairs and request.home and MESSAGES in report["tables"]:
            _count_unsaved_turns(report, request, os.path.join(work, BUILT))
    return {"report": report, "reason": None}


def _count_unsaved_turns(report: Report, request: Request, new: str) -> None:
    try:
        report["turns_to_import"] = unsaved_turns.count(new, request.home, request.turns_done)
    except OSError as error:
        report["not_checked"].append(f"The turns that Hermes set aside could not be counted: {explain(error)}")


def _bring(source: str, target: str) -> str:
    """Move a file, by copying if need be: the work folder may be on another filesystem."""
    if not files.try_rename(source, target):
        disk.require(os.path.dirname(target), files.size(source), "the new store")
        files.copy(source, target + ".partial")
        files.sync(target + ".partial")
        files.rename(target + ".partial", target)
        files.remove(source)
    return target
