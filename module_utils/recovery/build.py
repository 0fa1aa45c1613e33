"""Builds an incident's new store from copies of the old one.

All of this runs as the Hermes user, under Hermes' interpreter. There is no report if Hermes only needs a restart.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from operator import attrgetter

from ..diagnosis import telling
from ..errors import explain
from ..hermes.tables import MESSAGES
from ..host import disk, files
from ..salvage.formats import QUARANTINED, Report
from ..salvage.recover import BUILT
from ..writer import lean
from . import operations, outcome
from .journal import AS_BUILT, REPORT, STAGED, WORK
from .operations import (  # noqa: F401 (builders)
    archive,
    compact,
    deleted_files,
    erase,
    going_back,
    journal_mode,
    recover,
    restore,
    unsaved_turns,
)
from .operations.request import BuildRequest


def rehearse(path: str, state: str, request: BuildRequest) -> Report | None:
    return _make(path, [state], deleted_files.beside(state), request, os.path.dirname(state), predict=True)


def build(path: str, states: list[str], seen: list[str], folder: str, request: BuildRequest) -> Report | None:
    """Leaves the new store in the incident's folder, ready for the swap."""
    work = os.path.realpath(os.path.join(folder, WORK))
    shutil.rmtree(work, ignore_errors=True)
    files.make_folder(work)
    report = _make(path, states, seen, request, work, predict=False)
    if not report:
        return None
    new, quarantine = os.path.join(work, BUILT), os.path.join(work, QUARANTINED)
    if not request.kind.undoes and report["verified"]:
        if request.home:
            journal_mode.settle(new, path, states[0], request.home)
        lean.build(new, os.path.join(work, AS_BUILT))
        _bring(os.path.join(work, AS_BUILT), os.path.join(folder, AS_BUILT))
    if request.kind.finisher and report["verified"]:
        attrgetter(request.kind.finisher)(operations)(work, request)
    if files.exists(quarantine):
        report["quarantine"] = _bring(quarantine, os.path.join(folder, QUARANTINED))
    # Move it now, so that the swap has little left to flush while Hermes is down.
    _bring(new, os.path.join(folder, STAGED))
    files.write_json(os.path.join(folder, REPORT), report)
    return report


def _make(
    path: str, states: list[str], seen: list[str], request: BuildRequest, work: str, predict: bool
) -> Report | None:
    request.labels[states[0]] = path
    builder: Callable[..., Report | None] = attrgetter(request.kind.builder)(operations)
    repairs = request.kind.repairs
    report = builder(states, seen, request, work, predict) if repairs else builder(states[0], request, work)
    if report:
        report["notes"] += request.notes
        if cause := outcome.cause_in(vars(request)):
            report.update({"cause": cause, "why": telling.lines(cause)})
        if request.database:
            report["database"] = request.database
        if repairs and request.home and MESSAGES in report["tables"]:
            try:
                new = os.path.join(work, BUILT)
                report["turns_to_import"] = unsaved_turns.count(new, request.home, request.turns_done)
            except OSError as error:
                report["not_checked"].append(f"The turns that Hermes set aside could not be counted: {explain(error)}")
    return report


def _bring(source: str, target: str) -> str:
    """Move a file, by copying if need be: the work folder may be on another filesystem."""
    if not files.try_rename(source, target):
        disk.require(os.path.dirname(target), files.size(source), "the new store")
        files.copy_into_place(source, target)
        files.remove(source)
    return target
