"""The plan and the result of work on Hermes' own files. They name files, and never show what is in one."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence

from ... import findings
from ...errors import StatedbError, reason_of
from ...findings import Finding, finding
from ...hermes import homes
from ...hermes.store import Store
from ...next_step import advice
from ...text import counted, first_of, printable
from ..journal import REPLACED
from ..outcome import FAILED, HEALTHY, READY, RECOVERED, REFUSED, Result
from ..planned import Plan
from . import nodes
from .nodes import FOLDER, FileNode, FilesWork, kind_of
from .record import FilesIncident
from .task import FilesTask

_LISTED = 20
_READ_AT_EACH_USE = ("cron", "scripts", "kanban")
_READ_FOR_A_CONVERSATION = ("memories", "SOUL.md")

_Change = tuple[str, "FileNode | None", "FileNode | None"]


def faults(task: FilesTask) -> list[Finding]:
    found = []
    if task.kind.repairs and task.state:
        found.append(finding(findings.WIPED, "exists", "the home was deleted, with its files", code="home_lost"))
    if task.resumed or task.cut_off:
        message = "an earlier run on them was cut off"
        found.append(finding(findings.DAMAGED, "recovery", message, code="recovery_unfinished"))
    return found


def plan(task: FilesTask, work: FilesWork) -> Plan:
    found, has_work = faults(task), task.has_work(work)
    purpose = _purpose(task, work) if has_work else "nothing to do"
    head = "; ".join([f"The files of {task.store.folder}", *(each["message"] for each in found)]).replace(";", ":", 1)
    # A run that has work repeats its notes in its result.
    lines = [head, f"Plan: {purpose}"] if has_work else [f"{head}: {purpose}", *_source(task), *_notes(work)]
    return _plan(task.store, found, "recover" if has_work else "none", purpose, lines, None)


def refusal_as_plan(store: Store, error: StatedbError) -> Plan:
    text = f"refused, and nothing was changed. {error}"
    return _plan(store, [], "refuse", text, [f"The files of {store.folder}", f"Plan: {text}"], error)


def refused(store: Store, error: StatedbError) -> Result:
    return {**_result(store, REFUSED, "refused", findings.UNKNOWN, str(error)), **reason_of(error)}


def nothing_to_do(task: FilesTask, work: FilesWork) -> Result:
    return _result(task.store, HEALTHY, "unchanged", _verdict(task), "Nothing to do.", [*_source(task), *_notes(work)])


def predicted(task: FilesTask, work: FilesWork) -> Result:
    if not task.has_work(work):
        return nothing_to_do(task, work)
    changes = [(each.name, each.old, each.new) for each in work.replacements]
    lines = [*_changes(changes, "To be "), *_notes(work)]
    result = _result(task.store, READY, READY, _verdict(task), f"A real run would {_purpose(task, work)}.", lines)
    return {**result, "changed": True}


def message(task: FilesTask, incident: FilesIncident) -> str:
    count = _counted(_recorded(incident))
    return f"It put back {count}." if task.kind.undoes else f"It restored {count}."


def done(task: FilesTask, incident: FilesIncident, work: FilesWork, *, is_a_step: bool) -> Result:
    changes = _recorded(incident)
    lines = [*_source(task), *_changes(changes), *_notes(work)]
    if not is_a_step:
        lines += _when_seen(changes)
        lines += [] if task.kind.undoes else [advice("To undo this, run {rollback}.")]
    return _of(task, incident, RECOVERED, task.kind.done, incident.journal.data["message"], lines)


def cut_short(task: FilesTask, incident: FilesIncident, error: StatedbError) -> Result:
    text = f"{error} Each file is whole, but only some may have been replaced. Run this again to finish."
    return {**_of(task, incident, FAILED, FAILED, text, []), "code": "recovery_unfinished"}


def _of(task: FilesTask, incident: FilesIncident, outcome: str, word: str, text: str, lines: list[str]) -> Result:
    store, journal = task.store, incident.journal
    kept = {"Old files": journal.path(REPLACED)} if any(each["kept"] for each in incident.replacements) else {}
    lines = [*lines, *(f"{label}: {path}" for label, path in kept.items())]
    return {
        **_result(store, outcome, word, journal.data["verdict"], text, lines),
        "changed": True,
        "incident": journal.id,
        "folder": journal.folder,
        "downtime_seconds": 0,
        "profile": store.profile,
        "home": homes.split_profile(store.folder)[0],
        "kept": kept,
        "report": {"incident": {**journal.data, "message": text}},
    }


def _result(store: Store, outcome: str, word: str, verdict: str, text: str, lines: Iterable[str] = ()) -> Result:
    headline = printable(f"{word.capitalize()}: the files of {store.folder}. {text}")
    return {
        "outcome": outcome,
        "code": None,
        "changed": False,
        "path": store.path,
        "verdict": verdict,
        "msg": headline,
        "summary": [headline, *map(printable, lines)],
    }


def _verdict(task: FilesTask) -> str:
    return findings.verdict(faults(task))


def _purpose(task: FilesTask, work: FilesWork) -> str:
    if not (work.replacements or task.resumed):
        return "record that no file is left to put back"
    count = _counted([(each.name, each.old, each.new) for each in work.replacements])
    purpose = f"restore {count} from {task.state.choice}" if task.state else f"undo the last operation on {count}"
    return f"go on, and {purpose}" if task.resumed else purpose


def _source(task: FilesTask) -> list[str]:
    return [f"From: {task.state.choice}"] if task.state else []


def _notes(work: FilesWork) -> list[str]:
    notes = (f"Note: {each}" for each in dict.fromkeys(work.notes))
    return [*notes, *(f"May happen twice: {each}" for each in work.may_repeat)]


def _recorded(incident: FilesIncident) -> list[_Change]:
    stored = incident.replacements
    return [(each["name"], nodes.from_record(each["old"]), nodes.from_record(each["new"])) for each in stored]


def _shown(changes: Sequence[_Change]) -> list[_Change]:
    """A folder that comes or goes with its files needs no word of its own."""
    above = {name.rpartition("/")[0] for name, _, _ in changes}
    return [each for each in changes if each[0] not in above or {*map(kind_of, each[1:])} != {FOLDER, None}]


def _counted(changes: Sequence[_Change]) -> str:
    names = list(dict.fromkeys(name for name, _, _ in _shown(changes)))
    return names[0] if len(names) == 1 else counted(len(names), "files")


def _changes(changes: Sequence[_Change], prefix: str = "") -> list[str]:
    groups: dict[str, list[str]] = {"replaced": [], "brought back": [], "removed": []}
    for name, old, new in _shown(changes):
        groups["removed" if not new else "replaced" if old else "brought back"].append(name)
    listed = {word: ", ".join(first_of(list(dict.fromkeys(names)), _LISTED)) for word, names in groups.items()}
    return [f"{(prefix + word).capitalize()}: {names}" for word, names in listed.items() if names]


def _when_seen(changes: Sequence[_Change]) -> list[str]:
    tops = sorted({name.partition("/")[0] for name, _, _ in changes})
    at_start = [each for each in tops if each not in (*_READ_AT_EACH_USE, *_READ_FOR_A_CONVERSATION)]
    lines = []
    if for_new_ones := [each for each in tops if each in _READ_FOR_A_CONVERSATION]:
        lines.append(f"New conversations see {' and '.join(for_new_ones)} at once. An open one keeps what it has read.")
    if at_start:
        lines.append(f"Restart Hermes, so that it reads {', '.join(first_of(at_start, _LISTED))} again.")
    return lines


def _plan(
    store: Store, found: list[Finding], action: str, text: str, lines: list[str], refusal: StatedbError | None
) -> Plan:
    return {
        "path": store.path,
        "verdict": findings.UNKNOWN if refusal else findings.verdict(found),
        "findings": found,
        "summary": lines[0],
        "action": action,
        "plan": text,
        "plan_lines": list(map(printable, lines)),
        "refusals": [str(refusal)] if refusal else [],
        "refusal_codes": [refusal.code] if refusal else [],
        "reason": reason_of(refusal) if refusal else None,
        "user": store.account.name,
        "hermes_python": store.runtime.hermes_python,
        # The rest is what a probe finds in a database.
        "damage": None,
        "depth": "quick",
        "advisories": [],
        "acknowledged": [],
        "not_checked": [],
        "holders": [],
        "services": [],
        "size": 0,
        "free_bytes": 0,
        "sqlite_version": sqlite3.sqlite_version,
        "counts": {},
        "owner": None,
        "mode": None,
        "takes_writes": None,
        "journal_mode": None,
        "highest_message_id": None,
        "is_blank": False,
        "first_message": None,
        "last_message": None,
    }
