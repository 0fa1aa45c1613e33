"""Makes a consistent, checked copy of each database that is no store, for an upload. It runs under Hermes' Python."""

from __future__ import annotations

import os
from typing import NamedTuple, TypedDict

from ... import findings
from ...catalog.offsite.formats import StagedDatabase
from ...errors import Busy, StatedbError, explain
from ...health import probe
from ...hermes import databases
from ...host import capture, disk, files
from ...sqlitefile.pages import CONTENT
from . import rules

DAMAGED = ".damaged"

# A program that keeps its database locked does so for as long as it runs.
_PATIENCE = 3.0


class Copied(TypedDict):
    staged: dict[str, StagedDatabase]
    problems: list[str]
    left_out: list[str]


class _Captured(NamedTuple):
    path: str
    facts: StagedDatabase
    fault: str | None
    was_locked: bool
    was_still: bool


def stamp(path: str) -> str:
    statuses = (files.status_of(path + suffix) for suffix in CONTENT)
    return " ".join(f"{each.st_ino}:{each.st_size}:{each.st_ctime_ns}" for each in statuses if each)


def copy_all(paths: dict[str, str], with_a_copy: list[str], top: str, scratch: str) -> Copied:
    """Puts new copies of the `paths`, by their names, in `top`. One that fails its check keeps its last good copy."""
    result: Copied = {"staged": {}, "problems": [], "left_out": []}
    for name, path in paths.items():
        shown = rules.shown(name)
        try:
            with disk.scratch(scratch) as folder:
                copy, kept_as = _copy(name, path, folder), name
                # Read past a lock, a sound database can look damaged.
                if copy.was_locked and (copy.fault or not copy.was_still):
                    result["left_out"].append(f"{shown}: perhaps its newest rows, since a program keeps it locked")
                    copy.facts["stamp"] = ""
                elif copy.fault:
                    result["problems"].append(
                        f"{shown} is damaged ({copy.fault}), so it is kept as {shown}{DAMAGED}, beside any good copy."
                    )
                if copy.fault and (name in with_a_copy or not copy.was_locked):
                    kept_as += DAMAGED
                _keep(copy, top)
            result["staged"][kept_as] = copy.facts
        except (StatedbError, OSError) as error:
            if files.may_exist(path):
                result["problems"].append(f"{shown} could not be copied. {explain(error)}")
    return result


def _copy(name: str, path: str, scratch: str) -> _Captured:
    facts: StagedDatabase = {"sha256": "", "stamp": stamp(path), "mode": os.stat(path).st_mode & 0o777}
    captured, whole = os.path.join(scratch, "captured.db"), os.path.join(scratch, "whole.db")
    disk.require(scratch, 2 * disk.database_size(path), f"a copy of {path}")
    was_locked, was_still = False, True
    try:
        capture.capture(path, captured, rescue=False, patience=_PATIENCE)
    except Busy:
        was_locked, was_still = True, capture.past_the_lock(path, captured)
    try:
        capture.whole_copy(captured, whole)
    except StatedbError:
        files.copy(captured, whole)  # the check says what is wrong with it
    # A file that was set aside because it is damaged would be a problem for ever.
    found = [] if databases.is_a_copy(os.path.basename(name)) else probe.examine_copy(captured)["findings"]
    fault = next((each["message"] for each in found if each["verdict"] == findings.DAMAGED), None)
    return _Captured(whole, facts, fault, was_locked, was_still)


def _keep(copy: _Captured, top: str) -> None:
    copy.facts["sha256"] = files.sha256(copy.path)
    target = os.path.join(top, copy.facts["sha256"])
    files.make_folder(top)
    if not files.try_rename(copy.path, target):
        disk.require(top, files.size(copy.path), "a copy to send off the host")
        files.copy(copy.path, target)
