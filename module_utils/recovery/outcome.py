"""The result of a recovery, as data and as summary lines."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import TypedDict, cast

from ..catalog.past.losses import HEADLINES
from ..diagnosis import telling
from ..diagnosis.formats import Cause
from ..errors import StatedbError, reason_of
from ..hermes import homes, services, transcripts
from ..hermes.store import Store
from ..host.records import BadRecord, fits
from ..next_step import WordedStep, advice
from ..quantities import size_text
from ..salvage.formats import QUARANTINED, Archived, Report
from ..salvage.report.summary import compare, describe
from ..text import counted
from .formats import FailedWrites
from .journal import CAPTURE, DELETED, REPLACED, REPORT, Journal
from .operations.request import NothingToDo
from .planned import Plan
from .stakes import minute, rows_left_behind

HEALTHY = "healthy"  # there was nothing to do
READY = "ready"  # the new store is verified, and may be installed
RECOVERED = "recovered"
REFUSED = "refused"  # nothing was stopped or replaced
FAILED = "failed"  # failed after Hermes was stopped
ROLLED_BACK = "rolled_back"
INTERRUPTED = "interrupted"  # killed before its swap; a later run started Hermes again
ABANDONED = "abandoned"  # prepared, and never installed


class _Headline(TypedDict):
    outcome: str
    code: str | None
    changed: bool
    path: str
    verdict: str
    msg: str
    summary: list[str]


class Result(_Headline, total=False):
    """How an operation has ended for one store."""

    cause: str  # these two are the parts of a refusal
    next_steps: list[WordedStep]
    incident: str
    folder: str
    downtime_seconds: float
    unsaved_turns: dict[str, int]
    profile: str
    home: str
    kept: dict[str, str]
    report: Mapping[str, object] | None
    pruned: list[str]
    diagnosis: Cause  # why the store broke
    why: list[str]  # the same in words, which the summary has too


_KEPT = {
    REPLACED: "Old files",
    CAPTURE: "Capture",
    DELETED: "Deleted files that were still open",
    QUARANTINED: "Quarantined rows",
}


def succeeded(result: Result) -> bool:
    return result["outcome"] in (HEALTHY, READY, RECOVERED)


def cause_in(facts: Mapping[str, object]) -> Cause | None:
    """Takes a journal's fields, a plan or a request."""
    return cast(Cause, facts["diagnosis"]) if fits(facts.get("diagnosis"), Cause) else None


def explained(result: Result, facts: Mapping[str, object]) -> Result:
    if not (cause := cause_in(facts)):
        return result
    why = telling.lines(cause)
    return {**result, "diagnosis": cause, "why": why, "summary": [*result["summary"], *why]}


def without_work(planned: Plan, reason: str = "") -> Result:
    if refusal := planned["reason"]:
        return {**_result(REFUSED, planned["path"], planned["verdict"], " ".join(planned["refusals"])), **refusal}
    result = _result(HEALTHY, planned["path"], planned["verdict"], f"Nothing to do. {reason}".rstrip())
    # A sound store may still lack messages, and only the operator knows whether that is meant.
    result["summary"] += [f"Note: {each['message']}." for each in planned["advisories"] if each["check"] in HEADLINES]
    return result


def not_built(planned: Plan, reason: StatedbError) -> Result:
    """Goes by the code, since the error's class does not come back from a worker."""
    if reason.code == NothingToDo.code:
        return without_work(planned, str(reason))
    return {**_result(REFUSED, planned["path"], planned["verdict"], str(reason)), **reason_of(reason)}


def turned_away(store: Store, reason: StatedbError) -> Result:
    result = _result(REFUSED, store.path, "unknown", "")
    return {**result, **reason_of(reason), "msg": str(reason), "summary": [f"Refused: {reason}"]}


def of_another(store: Store, resumed: Result) -> Result:
    """What it means for the store that an interrupted incident of another database of its profile has been finished."""
    ending = FAILED if resumed["code"] == "start_failed" else INTERRUPTED
    own = _result(ending, store.path, "unknown", "")
    return {**own, "code": resumed["code"], "changed": True, "msg": resumed["msg"], "summary": [resumed["msg"]]}


def predicted(planned: Plan, report: Report | None, objection: StatedbError | None) -> Result:
    if objection:
        result = not_built(planned, objection)
    else:
        result = _result(READY, planned["path"], planned["verdict"], f"A real run would {planned['plan']}.")
    if report:
        result["summary"] += [*compare(report), *describe(report, made=False), *_effects(report), *_offer(report)]
    return {**result, "changed": not objection, "report": report}


def of(journal: Journal, *, changed: bool, cause: StatedbError | None = None) -> Result:
    data, store, unread = journal.data, journal.store, []
    try:
        report = journal.report()
    except BadRecord as error:
        report, unread = None, [f"What was saved and lost is not known: {error}."]
    ended = not journal.interrupted
    cut_short = f"{cause or ''} The recovery stopped at its step '{journal.state}'. Run this again to finish it."
    message = data["message"] if ended else cut_short.lstrip()
    result = _result(data["outcome"] if ended else FAILED, store.path, data["verdict"], message, journal.kind.done)
    with store.account.acting():
        unsaved = transcripts.count_lines(store.folder) if store.has_sessions else {}
    imported = data.get("imported_turns")
    if imported:
        unsaved["imported"] = imported["count"]
    elif report and report.get("turns_to_import"):
        unsaved["to_import"] = report["turns_to_import"]
    result = {
        **result,
        "code": data.get("code") if ended else "recovery_unfinished",
        "changed": changed,
        "incident": journal.id,
        "folder": journal.folder,
        "downtime_seconds": data.get("downtime_seconds", 0),
        "unsaved_turns": unsaved,
        "profile": store.profile,
        "home": homes.split_profile(store.folder)[0],
        "kept": {label: journal.path(name) for name, label in _KEPT.items() if journal.has(name)},
        "report": {**(report or {}), "incident": {**data, "message": message}},
    }
    if ended and "cause" in data:
        result.update({"cause": data["cause"], "next_steps": data.get("next_steps", [])})
    lines, installed = result["summary"], bool(data.get("installed"))
    lines += unread
    lines += [f"Mended: {change}" for change in data.get("mended", ())]
    if report:
        # The rows are saved, but someone who skims the output must not mistake a failed run for a success.
        saved = (
            "Recovered"
            if result["outcome"] == RECOVERED
            else "In the new store"
            if store.has_sessions
            else "In the new file"
        )
        lines += [*describe(report, made=installed, saved=saved), *_effects(report, made=installed)]
    if failed := data.get("failed_writes"):
        lines.append(never_stored(failed))
    lines += [f"Snapshot: {data['snapshot']}"] if "snapshot" in data else []
    caught_up = sum(sum(counts.values()) for counts in report.get("catch_up", {}).values()) if report else 0
    if caught_up and installed:
        lines.append(f"Caught up: {counted(caught_up, 'rows')} that changed during the recovery")
    if "services" in data:
        names = services.names_in(data["services"])
        span = f"{data['downtime_seconds']:.1f} s" if "downtime_seconds" in data else "not measured"
        lines.append(f"Downtime: {span} ({', '.join(names)})" if names else "Downtime: none")
    lines += [f"{label}: {path}" for label, path in result["kept"].items()]
    if report:
        lines.append(f"Report: {journal.path(REPORT)}")
    if store.has_sessions:
        lines.append(_unsaved(unsaved, store.folder))
    if imported:
        lines.append(f"Brought in: {counted(imported['count'], 'unsaved turns')}")
    elif report:
        lines += _offer(report)
    return explained(result, data)


def recent(store: Store, *, with_last: bool = False) -> list[Result]:
    """Returns the past week's healings, and on request its last incident that reached the stop. Their results may be
    unread."""
    ended = (each for each in Journal.all(store) if "services" in each.data and not each.interrupted)
    week = [each for each in ended if time.time() - each.ended_at < 7 * 86400]
    return [of(each, changed=False) for each in week if each.data.get("unattended") or (with_last and each is week[-1])]


def _effects(report: Report, *, made: bool = False) -> list[str]:
    """Returns summary lines for what a restore, merge, rollback, reset or compaction changes."""
    lines, left = [], report.get("left_behind", {})
    if left.get("messages"):
        times = [minute(at) for at in (left["first_at"], left["last_at"]) if at]
        span = f", from {' to '.join(times)} UTC" if times else ""
        how_many = f"{counted(left['messages'], 'messages')} in {counted(left['sessions'], 'sessions')}"
        lines.append(f"Only in the old store, which is set aside: {how_many}{span}")
    if left.get("rows"):
        lines.append(f"Only in the old database, which is set aside: {rows_left_behind(report)}")
    if "added" in report:
        added = (f"{counted(count, 'rows')} of {name}" for name, count in report["added"].items())
        lines.append(f"Added by the merge: {', '.join(added) or 'nothing'}")
    if "archived" in report:
        lines.append(on_the_archive(report["archived"], made=made))
    if erased := report.get("erased"):
        lines.append(f"Left out: {counted(erased['messages'], 'messages')}")
        if erased["copied_into"] and not made:
            lines.append(f"These have a copy of some of them, and stay: {', '.join(erased['copied_into'])}")
    if "sizes" in report:
        lines.append(f"Size: from {size_text(report['sizes']['before'])} to {size_text(report['sizes']['after'])}")
    return lines


def on_the_archive(done: Archived, *, made: bool) -> str:
    what = f"{counted(done['conversations'], 'conversations')} with {counted(done['messages'], 'messages')}"
    what += f", last used before {minute(done['ended_before'])} UTC"
    return f"Archived: {what}, in {' and '.join(done['folders'])}" if made else f"Old enough to archive: {what}"


def _offer(report: Report) -> list[str]:
    count = report.get("turns_to_import")
    if not count:
        return []
    offer = advice("To bring {} in, run {recover}", "it" if count == 1 else "them", import_unsaved=True)
    return [f"The store lacks {counted(count, 'unsaved turns')} that Hermes set aside. {offer}"]


def _result(outcome: str, path: str, verdict: str, message: str, done: str = RECOVERED) -> Result:
    word = done if outcome == RECOVERED else outcome.replace("_", " ")
    headline = f"{word.capitalize()}: {path} (verdict: {verdict}). {message}"
    return {
        "outcome": outcome,
        "code": None,
        "changed": False,
        "path": path,
        "verdict": verdict,
        "msg": headline,
        "summary": [headline],
    }


def never_stored(failed: FailedWrites) -> str:
    return (
        f"Hermes logged {counted(failed['count'], 'failed writes')} from {minute(failed['first_at'])} to "
        f"{minute(failed['last_at'])} UTC. What it could not store then is not counted as lost here, and may be "
        "missing."
    )


def _unsaved(counts: dict[str, int], folder: str) -> str:
    parts = []
    if counts["transcript_files"]:
        lines, files = counted(counts["transcript_lines"], "lines"), counted(counts["transcript_files"], ".jsonl files")
        parts.append(f"{lines} in {files} under {os.path.join(folder, 'sessions')}")
    if counts["pending_files"]:
        parts.append(f"{counted(counts['pending_files'], 'files')} in {os.path.join(folder, 'pending_messages')}")
    if counts.get("unlisted_folders"):
        parts.append(f"any in a folder of {folder} that cannot be listed")
    return f"Unsaved turns that Hermes set aside: {' and '.join(parts) + ', left untouched' if parts else 'none'}"
