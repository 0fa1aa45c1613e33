"""A recovery report in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone

from ... import dates
from ...hermes.ledgers import LEDGERS
from ...hermes.tables import MESSAGES
from ...text import counted
from ..formats import Report, SourceEntry, TableEntry, unit_of

_KEYS_SHOWN = 8


def describe_loss(report: Report) -> str:
    loss = report["message_loss"]
    if loss["at_most"] == 0:
        return "no row that is known" if report.get("counts_rows") else "no message lost"
    parts = [f"{count:,} {kind}" for kind, count in (("lost", loss["lost"]), ("partial", loss["partial"])) if count]
    known, more = loss["lost"] + loss["partial"], "more " if parts else ""
    if loss["at_most"] is None:
        parts.append(f"an unknown number {more}may be lost")
    elif loss["at_most"] > known:
        parts.append(f"up to {loss['at_most'] - known:,} {more}may be lost")
    return f"{unit_of(report)}: {', '.join(parts)}"


def headline(report: Report, switch: str) -> str:
    """Say whether the output was written, or why not. `switch` is the caller's option for allowing a partial one."""
    if report["output"]:
        kept = f" Rows that could not go into it are in {report['quarantine']}." if report["quarantine"] else ""
        return f"Wrote {report['output']}: verified, and {'complete' if report['complete'] else 'partial'}.{kept}"
    if report["problems"]:
        problems = "; ".join(report["problems"][:3])
        return f"Nothing was written: the result failed its checks ({problems}). Please report this."
    advice = f"Name an older copy as another source, or accept that with {switch}."
    return f"Nothing was written, because rows are lost or may be. {advice}"


def describe(report: Report, *, made: bool | None = None, saved: str = "Recovered") -> list[str]:
    """Returns the report as a few lines. `made` is False if the store was only predicted, and `saved` otherwise
    heads the line that counts its rows."""
    made = bool(report["output"]) if made is None else made
    recovered, lost = (saved, "Lost") if made else ("Can be recovered", "Would be lost")
    used = [f"{each['path']} ({counted(each['rows_used'], 'rows')})" for each in report["sources"] if each["rows_used"]]
    tables = report["tables"]
    named = () if report.get("counts_rows") else ("sessions", MESSAGES)
    main = [counted(tables[name]["rows"], name) for name in named if name in tables]
    rows = sum(table["rows"] for table in tables.values())
    if not main or len(tables) > len(main):
        main.append(f"{counted(rows, 'rows')} in {counted(len(tables), 'tables')}")
    lines = [
        f"Sources used: {', '.join(used) or 'none'}",
        f"{recovered}: {', '.join(main)}",
        f"{lost}: nothing" if report["complete"] else f"{lost}: {describe_loss(report)}; the recovery is not complete",
    ]
    if certain_until := report.get("certain_until"):
        lines.append(f"The rows from increments are certain up to {dates.text_of(certain_until)}.")
    for name, table in tables.items():
        if parts := of_table(table):
            lines.append(f"  {name}: {'; '.join(parts)}")
    lines += of_work(report)
    lines += [f"Not used: {each['problem']}" for each in report["sources"] if each["problem"]]
    lines += [f"Note: {each['path']}: {note}" for each in report["sources"] for note in each["notes"]]
    return lines + [f"Note: {note}" for note in (*report["notes"], *report["not_checked"])]


def of_work(report: Report) -> list[str]:
    """Returns what became of the work that older rows hold as owed."""
    done = _work(report.get("already_done", {}))
    lines = [f"Finished since the copy, and not done again: {done}."] if done else []
    return lines + may_repeat(report.get("may_repeat", {}))


def may_repeat(ids: Mapping[str, Sequence[str]]) -> list[str]:
    work = _work(ids)
    why = "The copy holds that work as unfinished, so Hermes takes it up when it starts on this store."
    return [f"May happen twice: {work}. {why}"] if work else []


def of_table(table: TableEntry) -> list[str]:
    """Returns what is not exact in one table."""
    placeholders = table["placeholder_keys"]
    made_up = set(map(repr, placeholders))
    listed = {
        "lost": table["lost_keys"],
        "partial": [key for key in table["partial_keys"] if repr(key) not in made_up],
        "placeholders": placeholders,
        "withheld": table["withheld_keys"],
        "outdated": table["outdated_keys"],
        "perhaps deleted": table["uncertain_keys"],
    }
    parts = [f"{len(keys):,} {kind} ({some(keys)})" for kind, keys in listed.items() if keys]
    if table["renumbered"]:
        parts.append(f"{len(table['renumbered']):,} renumbered")
    if table["more_may_be_lost"]:
        parts.append(table["dropped"] or "more may be lost")
    return parts


def compare(report: Report) -> list[str]:
    return [_candidate(source) for source in report["sources"]]


def standing(source: SourceEntry) -> str:
    return source["relation"] or ("unreadable" if source["problem"] else "not needed")


def _candidate(source: SourceEntry) -> str:
    facts = [standing(source)]
    if source["messages"] is not None:
        facts.append(counted(source["messages"], "messages"))
    if when := source["newest_message_at"]:
        facts.append(f"newest of {datetime.fromtimestamp(when, timezone.utc):%Y-%m-%d %H:%M} UTC")
    return f"Candidate: {source['path']} ({', '.join(facts)})"


def _work(ids: Mapping[str, Sequence[str]]) -> str:
    listed = ((each.what, ids[each.table]) for each in LEDGERS if ids.get(each.table))
    return ", ".join(f"{counted(len(keys), what)} ({some(keys)})" for what, keys in listed)


def some(keys: Sequence[object]) -> str:
    shown = ", ".join(str(key) if isinstance(key, int) else ascii(key) for key in keys[:_KEYS_SHOWN])
    return f"{shown}, ..." if len(keys) > _KEYS_SHOWN else shown
