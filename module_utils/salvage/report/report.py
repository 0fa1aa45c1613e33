"""The recovery report: ids and counts, never conversation text."""

from __future__ import annotations

from collections import Counter

from ...hermes.tables import MESSAGES
from ...sqlitefile import sectors
from ...text import counted
from ...writer.verify import Verification
from ..formats import REPORT_FORMAT, Loss, Report
from ..merge.store import StoreMerge
from ..merge.table_account import TableAccount
from ..read.source import Source
from ..sources.candidate import Candidate
from ..sources.lineage import Lineage
from ..sources.source_set import SourceSet
from . import page_map

SUFFIX = ".recovery.json"
QUARANTINE_SUFFIX = ".quarantine.db"


def compile_report(
    sources: SourceSet, merged: StoreMerge, verification: Verification | None, notes: list[str]
) -> Report:
    accounts, checked = merged.accounts, verification or Verification()
    used = sum((account.rows_by_source for account in accounts.values()), Counter[str]())
    certain = (each.certain_until for each in sources.candidates if used[each.label])
    report: Report = {
        "format": REPORT_FORMAT,
        "output": None,
        "quarantine": None,
        "verified": bool(verification and not verification.problems),
        "complete": not merged.doubts and all(account.complete for account in accounts.values()),
        "message_loss": _message_loss(sources, merged),
        "loss_span": merged.loss_span._asdict(),
        "loss_sessions": merged.loss_sessions,
        "history_lost": merged.history_lost,
        "certain_until": max(filter(None, certain), default=None),
        "page_map": page_map.draw(sources.base),
        "sources": [each.as_dict(used[each.label]) for each in sources.candidates],
        "tables": {name: account.as_dict() for name, account in accounts.items()},
        "checks_passed": checked.passed,
        "problems": checked.problems,
        "not_checked": checked.not_checked,
        "notes": [*merged.doubts, *_unread(sources.base), *notes, *_oddities(accounts), *checked.notes],
    }
    if merged.has_taken_ids:
        report["united"] = True  # so that the catch-up renumbers a later message, and does not write over a saved one
    return report


def of_copy(path: str, rows: dict[str, Counter[str]], *, verified: bool) -> Report:
    """Returns the report for a file that is installed as it is, without salvage."""
    source = Candidate(path, True, path, lineage=Lineage("newest"), messages=rows.get(MESSAGES, Counter())[path])
    return {
        "format": REPORT_FORMAT,
        "output": None,
        "quarantine": None,
        "verified": verified,
        "complete": True,
        "message_loss": {"lost": 0, "partial": 0, "at_most": 0},
        "sources": [source.as_dict(sum(each[path] for each in rows.values()))],
        "tables": {name: TableAccount(counts).as_dict() for name, counts in rows.items()},
        "checks_passed": [],
        "problems": [],
        "not_checked": [],
        "notes": [],
    }


def _unread(source: Source) -> list[str]:
    damaged = sorted({fault.page for fault in source.survey.faults})
    pages = [number for number in damaged if sectors.marked(source.pages.page(number))]
    if not pages:
        return []
    unread = f"{counted(len(pages), 'pages')} (first: {pages[0]})"
    return [f"The disk could not read all of {unread}. What was readable there was used. Check the disk."]


def _oddities(accounts: dict[str, TableAccount]) -> list[str]:
    return [
        f"Kept byte for byte, {counted(count, 'rows')} of {name}: {oddity}."
        for name, account in accounts.items()
        for oddity, count in account.oddities.items()
    ]


def _message_loss(sources: SourceSet, merged: StoreMerge) -> Loss:
    account = merged.accounts.get(MESSAGES) if sources.base.is_store else None
    if not account:
        return {"lost": 0, "partial": 0, "at_most": 0}
    lost, partial = len(account.lost | account.withheld), len(account.partial | account.outdated)
    at_most = None if account.unnamed is None else lost + partial + account.unnamed
    return {"lost": lost, "partial": partial, "at_most": at_most}


def refusal_code(report: Report) -> str:
    """Returns the error code for a recovery that wrote no output."""
    return "not_verified" if report["problems"] else "needs_consent"
