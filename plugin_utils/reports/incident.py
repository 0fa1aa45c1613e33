"""One incident, as sections that the Markdown and the HTML both show."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict, cast

from ...module_utils import dates
from ...module_utils.diagnosis import telling
from ...module_utils.diagnosis.formats import Cause
from ...module_utils.findings import Finding
from ...module_utils.hermes.homes import FILES
from ...module_utils.recovery import stakes
from ...module_utils.recovery.formats import JournalFields
from ...module_utils.recovery.operations.request import operation_named
from ...module_utils.recovery.outcome import never_stored, on_the_archive
from ...module_utils.salvage.formats import Report, unit_of
from ...module_utils.salvage.report.summary import describe_loss, of_work, standing
from ..answers import IncidentAnswer
from . import page_map, timeline
from .rendering import Code, moment, number

_KEYS_SHOWN = 20


@dataclass
class Section:
    title: str
    text: Sequence[str] = ()
    items: Sequence[str] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    numeric: Sequence[int] = ()
    command: str = ""
    output: Sequence[str] = ()  # the lines that a program printed


class IncidentPage(TypedDict):
    title: str
    outcome: str
    ended: str
    tone: str
    message: str
    path: Code
    figures: list[tuple[str, str]]
    cause: Cause | None
    signature: str
    why: list[str]  # as the command prints it
    timeline: list[timeline.Milestone]
    remarks: list[str]
    sections: list[Section]
    map: page_map.Drawing | None


def page_facts(result: IncidentAnswer, host: str, rollback: str) -> IncidentPage:
    report, journal = result["report"], result["report"]["incident"]
    built = "tables" in report
    sections = [_findings(journal), _loss(report, journal) if built else None, _work(report)]
    sections += [_candidates(report), _rows(report), _checks(report)] if built else []
    if _is_of_files(journal):
        sections.insert(1, Section("What was done", items=result["summary"][1:] or [journal["message"]]))
    sections += [_files(result), _rollback(journal, rollback)]
    whole = not built or report["complete"]
    cause = result.get("diagnosis")
    return {
        "title": f"Incident {result['incident']} on {host}",
        "outcome": result["outcome"].replace("_", " "),
        "ended": ended(result),
        "tone": "bad" if result["outcome"] != "recovered" else "good" if whole else "warn",
        "message": journal["message"],
        "path": Code(
            f"The files of {os.path.dirname(journal['session_store'])}" if _is_of_files(journal) else result["path"]
        ),
        "figures": list(_figures(result, report, journal)),
        "cause": cause,
        "signature": telling.what(cause) if cause else "",
        "why": telling.lines(cause) if cause else [],
        "timeline": timeline.entries(journal, cause),
        "remarks": list(_remarks(journal)),
        "sections": list(filter(None, sections)),
        "map": page_map.drawing(report["page_map"]) if "page_map" in report else None,
    }


def ended(result: IncidentAnswer) -> str:
    try:
        return dates.text_of(datetime.fromisoformat(result["report"]["incident"]["steps"][-1]["at"]).timestamp())
    except (LookupError, ValueError, ArithmeticError):
        return "an unknown time"  # the Hermes user can edit a journal


def _is_of_files(journal: JournalFields) -> bool:
    return journal.get("database") == FILES


def _figures(result: IncidentAnswer, report: Report, journal: JournalFields) -> Iterator[tuple[str, str]]:
    yield "Operation", journal["operation"]
    yield "Verdict before", result["verdict"].replace("_", " ")
    for name in (each for each in ("sessions", "messages") if each in report.get("tables", ())):
        yield name.capitalize(), number(report["tables"][name]["rows"])
    if "message_loss" in report:
        loss = report["message_loss"]
        known = loss["lost"] + loss["partial"]
        at_most = "no bound" if loss["at_most"] is None else f"at most {loss['at_most']:,}"
        label = f"{unit_of(report).capitalize()} lost or partial"
        yield label, number(known) if loss["at_most"] == known else f"{number(known)} ({at_most})"
    yield "Downtime", f"{journal['downtime_seconds']:.1f} s" if "downtime_seconds" in journal else "none"


def _findings(journal: JournalFields) -> Section | None:
    items = [cast(Finding, each)["message"] for each in journal.get("findings", ())]
    items += [f"Mended: {each}" for each in journal.get("mended", ())]
    if failed_writes := journal.get("failed_writes"):
        items.append(never_stored(failed_writes))
    return Section("What was wrong", items=items) if items else None


def _loss(report: Report, journal: JournalFields) -> Section:
    title = "What was lost" if journal.get("installed") else "What would be lost"
    text = ["Nothing." if report["complete"] else f"{describe_loss(report).capitalize()}."]
    if "archived" in report:
        text.append(f"{on_the_archive(report['archived'], made=bool(journal.get('installed')))}.")
    if report.get("left_behind", {}).get("rows"):
        text.append(f"Only the old database has these: {stakes.rows_left_behind(report)}.")
    if report["message_loss"]["at_most"] != 0 and not report.get("counts_rows"):
        left, span = report.get("left_behind", {}), report.get("loss_span", {})
        since, until = left.get("first_at") or span.get("since"), left.get("last_at") or span.get("until")
        limits = [f"{word} {moment(at)}" for word, at in (("from", since), ("until", until)) if at]
        text.append(f"They were written {' '.join(limits)} UTC." if limits else "Nothing shows when they were written.")
        ids = stakes.conversations(report)
        if ids:
            text.append(f"Those that can be traced are in these conversations: {', '.join(ids)}.")
    rows = []
    for name, table in report["tables"].items():
        placeholders = table["placeholder_keys"]
        made_up = set(map(repr, placeholders))
        kinds = {"lost": table["lost_keys"], "partial": table["partial_keys"]}
        kinds.update({"in quarantine only": table["withheld_keys"], "outdated": table["outdated_keys"]})
        listed = {words: [key for key in keys if repr(key) not in made_up] for words, keys in kinds.items()}
        listed.update({"placeholders": placeholders, "kept, perhaps deleted": table["uncertain_keys"]})
        for words, keys in listed.items():
            shown = ", ".join(map(str, keys[:_KEYS_SHOWN])) + (", \u2026" if len(keys) > _KEYS_SHOWN else "")
            if keys:
                rows.append([name, words, number(len(keys)), shown])
        if table["more_may_be_lost"]:
            rows.append([name, table["dropped"] or "more may be lost", "", ""])
    return Section(title, text, report["notes"], ("Table", "Rows that are", "Count", "Keys"), rows, [2])


def _work(report: Report) -> Section | None:
    lines = of_work(report)
    return Section("Work that was unfinished in the copy", lines) if lines else None


def _remarks(journal: JournalFields) -> Iterator[str]:
    if "operator" in journal:
        yield f"It was run by {journal['operator']}."
    if "offline_seconds" in journal:
        yield f"From the last holder's exit to the start command took {journal['offline_seconds']:.1f} s."


def _candidates(report: Report) -> Section:
    rows = [
        [
            str(place),
            Code(each["path"]),
            standing(each),
            number(each["messages"]),
            moment(each["newest_message_at"]) if each["newest_message_at"] else "-",
            number(each["rows_used"]),
        ]
        for place, each in enumerate(report["sources"], 1)
    ]
    remarks = [
        f"Source {place}: {remark}"
        for place, each in enumerate(report["sources"], 1)
        for remark in filter(None, (each["problem"], *each["notes"]))
    ]
    headings = ("Source", "File", "Relation", "Messages", "Newest (UTC)", "Rows used")
    return Section("Candidates", items=remarks, headings=headings, rows=rows, numeric=[3, 5])


def _rows(report: Report) -> Section:
    tables, places = report["tables"], {each["path"]: place for place, each in enumerate(report["sources"], 1)}
    used = sorted(
        {source for table in tables.values() for source in table["rows_by_source"]},
        key=lambda each: places.get(each, len(places) + 1),
    )
    rows = [
        [
            name,
            number(table["rows"]),
            *(number(table["rows_by_source"].get(source)) for source in used),
            number(sum(report.get("catch_up", {}).get(name, {}).values()) or None),
        ]
        for name, table in tables.items()
        if table["rows"] or name in report.get("catch_up", ())
    ]
    sources = [f"From source {places[source]}" if source in places else source.capitalize() for source in used]
    headings = ("Table", "Rows", *sources, "Changed during the work")
    return Section("Rows by table and source", headings=headings, rows=rows, numeric=range(1, len(headings)))


def _checks(report: Report) -> Section:
    items = [f"Failed: {each}" for each in report["problems"]] + [
        f"Not checked: {each}" for each in report["not_checked"]
    ]
    if report["checks_passed"]:
        return Section("Checks", [f"The new store passed: {'; '.join(report['checks_passed'])}."], items)
    return Section("Checks", [] if items else ["The old file went back as it was."], items)


def _files(result: IncidentAnswer) -> Section:
    rows = [[label, Code(path)] for label, path in {"Journal and report": result["folder"], **result["kept"]}.items()]
    return Section("Files kept on the host", headings=("What", "Where"), rows=rows)


def _rollback(journal: JournalFields, command: str) -> Section:
    title = "How to roll back"
    if not journal.get("installed"):
        return Section(title, ["No new store is in place, so there is nothing to undo."])
    if operation_named(journal["operation"]).erases:
        return Section(title, ["An erasure cannot be undone."])
    if _is_of_files(journal):
        if journal["operation"] == "rollback":
            return Section(title, ["This was a rollback. To go back again, run the restore again."])
        return Section(title, ["This undoes it, as long as it is the last operation."], command=command)
    if journal["operation"] == "rollback":
        return Section(
            title, ["This was a rollback. To go back again, name the old files in hermes_ops.statedb.restore."]
        )
    if journal.get("takes_writes") is False or not journal.get("old_file"):
        return Section(
            title,
            [
                "The old store cannot be written to, so a rollback is not possible. "
                "hermes_ops.statedb.restore can merge rows from it."
            ],
        )
    text = "This undoes the last operation on it. The old file goes back, with its faults and what was written since."
    return Section(title, [text], command=command)
