"""Describes the loss that an operator is asked to accept: how many messages, in which conversations, and when. For
another database, how many rows, and in which tables."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone

from ..salvage.formats import Report, unit_of
from ..salvage.report import summary
from ..text import counted

_IDS_SHOWN = 8


def describe(report: Report) -> str:
    if report.get("left_behind", {}).get("rows"):
        left = f"The new database lacks these, or has an older version: {rows_left_behind(report)}."
        return " ".join([*_how_many(report), left])
    if report.get("counts_rows"):
        return " ".join([*_how_many(report), *_by_table(report)])
    return " ".join([*_how_many(report), _where(report), _when(report)])


def rows_left_behind(report: Report) -> str:
    left = report["left_behind"]
    listed = ((name, count, summary.some(left["keys"][name])) for name, count in left["rows"].items())
    return "; ".join(f"{counted(count, 'rows')} of {name} ({keys})" for name, count, keys in listed)


def beyond_lossless(report: Report) -> str | None:
    """Returns everything that is lost, partial, uncertain or unchecked, in any table, and what may happen twice: a
    rollback cannot take back a message that was sent. None if there is nothing."""
    has_loss = report["message_loss"]["at_most"] != 0
    parts = [describe(report)] if has_loss else []
    if not (has_loss and report.get("counts_rows")):
        parts += _by_table(report)
    if report.get("history_lost") or not (report["complete"] or parts):
        parts.append(" ".join(report["notes"][:2]) or "Nothing proves that every row would be saved.")
    parts += [f"{each.rstrip('.')}." for each in report["not_checked"]]
    parts += summary.may_repeat(report.get("may_repeat", {}))
    if parts and not has_loss:
        parts.insert(0, f"No {unit_of(report)[:-1]} is known to be lost.")
    return " ".join(parts) or None


def minute(at: float) -> str:
    return f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M}"


def conversations(report: Report) -> list[str]:
    return sorted({*report.get("loss_sessions", ()), *report.get("left_behind", {}).get("session_ids", ())})


def _by_table(report: Report) -> Iterator[str]:
    for name, table in report["tables"].items():
        quarantined = [f"{table['quarantined']:,} quarantined"] if table["quarantined"] else []
        if doubts := [*summary.of_table(table), *quarantined]:
            yield f"Rows of {name}: {'; '.join(doubts).rstrip('.')}."


def _how_many(report: Report) -> Iterator[str]:
    loss, unit = report["message_loss"], unit_of(report)
    if loss["lost"]:
        yield f"{counted(loss['lost'], unit)} would be lost."
    if loss["partial"] and report.get("counts_rows"):
        yield f"{counted(loss['partial'], unit)} would be in doubt: incomplete, out of date, or back after a deletion."
    elif loss["partial"]:
        yield (
            f"{counted(loss['partial'], 'messages')} would be partial. A partial message stays in its conversation, "
            "but some of its text may be missing or out of date, or it may no longer show who said it."
        )
    known = loss["lost"] + loss["partial"]
    noun = f"more {unit}" if known else unit
    if loss["at_most"] is None:
        yield f"The loss has no bound: an unknown number of {noun} may be lost."
    elif loss["at_most"] > known:
        yield f"Up to {counted(loss['at_most'] - known, noun)} may be lost."


def _where(report: Report) -> str:
    ids = conversations(report)
    if not ids:
        return "Nothing shows which conversations they are in."
    more = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return f"Those that can be traced are in {counted(len(ids), 'conversations')}: {', '.join(ids[:_IDS_SHOWN])}{more}."


def _when(report: Report) -> str:
    left, span = report.get("left_behind", {}), report.get("loss_span", {})
    ends = {"from": left.get("first_at") or span.get("since"), "until": left.get("last_at") or span.get("until")}
    limits = [f"{word} {minute(at)}" for word, at in ends.items() if at]
    return f"They were written {' '.join(limits)} UTC." if limits else "Nothing shows when they were written."
