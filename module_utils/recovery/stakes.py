"""Describes the loss that an operator is asked to accept: how many messages, in which conversations, and when."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone

from ..salvage.formats import Report
from ..salvage.report import summary
from ..text import counted

_IDS_SHOWN = 8


def describe(report: Report) -> str:
    return " ".join([*_how_many(report), _where(report), _when(report)])


def beyond_lossless(report: Report) -> str | None:
    """Returns everything that is lost, partial, uncertain or unchecked, in any table, and what may happen twice: a
    rollback cannot take back a message that was sent. None if there is nothing."""
    parts = [describe(report)] if report["message_loss"]["at_most"] != 0 else []
    for name, table in report["tables"].items():
        quarantined = [f"{table['quarantined']:,} quarantined"] if table["quarantined"] else []
        if doubts := [*summary.of_table(table), *quarantined]:
            parts.append(f"Rows of {name}: {'; '.join(doubts).rstrip('.')}.")
    if report.get("history_lost") or not (report["complete"] or parts):
        parts.append(" ".join(report["notes"][:2]) or "Nothing proves that every row would be saved.")
    parts += [f"{each.rstrip('.')}." for each in report["not_checked"]]
    parts += summary.may_repeat(report.get("may_repeat", {}))
    if parts and report["message_loss"]["at_most"] == 0:
        parts.insert(0, "No message is known to be lost.")
    return " ".join(parts) or None


def minute(at: float) -> str:
    return f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M}"


def conversations(report: Report) -> list[str]:
    return sorted({*report.get("loss_sessions", ()), *report.get("left_behind", {}).get("session_ids", ())})


def _how_many(report: Report) -> Iterator[str]:
    loss = report["message_loss"]
    if loss["lost"]:
        yield f"{counted(loss['lost'], 'messages')} would be lost."
    if loss["partial"]:
        yield (
            f"{counted(loss['partial'], 'messages')} would be partial. A partial message stays in its conversation, "
            "but some of its text may be missing or out of date, or it may no longer show who said it."
        )
    known = loss["lost"] + loss["partial"]
    noun = "more messages" if known else "messages"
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
