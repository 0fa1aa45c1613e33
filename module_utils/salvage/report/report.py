"""The recovery report: ids and counts, never conversation text."""

from __future__ import annotations

import string
from collections import Counter

from ...hermes import search
from ...hermes.tables import MESSAGES
from ...sqlitefile import sectors
from ...text import counted
from ...writer.verify import Verification
from ..formats import REPORT_FORMAT, Loss, PageMap, Report
from ..merge.store import StoreMerge
from ..merge.table_output import TableAccount
from ..read.source import Source
from ..sources.lineage import Candidate, Lineage
from ..sources.source_set import SourceSet

SUFFIX = ".recovery.json"
QUARANTINE_SUFFIX = ".quarantine.db"

_MOST_CELLS = 3200
_LETTERS = string.ascii_letters + string.digits
_NOBODYS = "."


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
        "page_map": _page_map(sources.base),
        "sources": [each.as_dict(used[each.label]) for each in sources.described()],
        "tables": {name: account.as_dict() for name, account in accounts.items()},
        "checks_passed": checked.passed,
        "problems": checked.problems,
        "not_checked": checked.not_checked,
        "notes": [*merged.doubts, *_unread(sources.base), *notes, *_oddities(accounts), *checked.notes],
    }
    if not sources.base.is_store:
        report["counts_rows"] = True
        report["complete"] &= report["message_loss"]["at_most"] == 0
        report["notes"] += _from_copies(sources, used)
    if explanation := sources.options.explanation:
        report.update({"cause": explanation["cause"], "why": explanation["why"]})
    if merged.in_doubt:
        report["in_doubt"] = merged.in_doubt
    if merged.has_taken_ids:
        report["united"] = True  # so that the catch-up renumbers a later message, and does not write over a saved one
    return report


def of_copy(path: str, rows: dict[str, Counter[str]], *, verified: bool, counts_rows: bool = False) -> Report:
    """Returns the report for a file that is installed as it is, without salvage."""
    source = Candidate(
        path,
        True,
        path,
        lineage=Lineage("newest"),
        messages=None if counts_rows else rows.get(MESSAGES, Counter())[path],
    )
    report: Report = {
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
    return {**report, "counts_rows": True} if counts_rows else report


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
    if not sources.base.is_store:
        return _row_loss(sources, merged)
    account = merged.accounts.get(MESSAGES)
    if not account:
        return {"lost": 0, "partial": 0, "at_most": 0}
    lost, partial = len(account.lost | account.withheld), len(account.partial | account.outdated)
    at_most = None if account.unnamed is None else lost + partial + account.unnamed
    return {"lost": lost, "partial": partial, "at_most": at_most}


def _row_loss(sources: SourceSet, merged: StoreMerge) -> Loss:
    """Nothing says which tables of another database matter, so each counts. So does a row that may have been deleted,
    unless only a copy is left, and that is true of them all."""
    lost, partial, bounds = 0, 0, []
    for account in merged.accounts.values():
        doubtful = account.partial | account.outdated | set(() if sources.authority_lost else account.uncertain)
        lost, partial = lost + len(account.lost | account.withheld), partial + len(doubtful)
        bounds.append(account.unnamed)
    is_open = None in bounds or any(each not in merged.in_doubt for each in merged.doubts)
    return {
        "lost": lost,
        "partial": partial,
        "at_most": None if is_open else lost + partial + sum(filter(None, bounds)),
    }


def _from_copies(sources: SourceSet, used: Counter[str]) -> list[str]:
    """Unlike a message, any row of another database may be changed at any time."""
    lenders = (each for each in sources.opened_ancestors() if not sources.is_branch(each))
    count = sum(used[each.label] for each in lenders)
    return [f"{counted(count, 'rows')} came from older copies, which lack any later change."] if count else []


def refusal_code(report: Report) -> str:
    """Returns the error code for a recovery that wrote no output."""
    return "not_verified" if report["problems"] else "needs_consent"


def _page_map(source: Source) -> PageMap:
    """Draws the pages in a few thousand cells. Each shows the owner of its first page, and any damage in it."""
    survey, pages = source.survey, source.pages
    count = max(pages.count, pages.claimed_count if pages.claimed_count < 2 * pages.count else 0)
    per_cell = -(-count // _MOST_CELLS) or 1
    placed = {leaf.page: name for name, leaves in source.placement.leaves.items() for leaf in leaves}
    letters: dict[str, str] = {}
    cells = []
    for page in range(1, count + 1, per_cell):
        tree = placed.get(page) or survey.owner(page)
        owner = tree and _table_of(tree, source)
        if owner and owner not in letters and len(letters) < len(_LETTERS):
            letters[owner] = _LETTERS[len(letters)]
        cells.append(letters.get(owner or "", _NOBODYS))
    damaged = {fault.page for fault in survey.faults if 0 < fault.page <= count}
    damaged.update(range(pages.count + 1, count + 1, per_cell))
    if not pages.header.intact:
        damaged.add(1)
    return {
        "path": source.label,
        "page_size": pages.page_size,
        "pages": count,
        "pages_per_cell": per_cell,
        "owners": {letter: owner for owner, letter in letters.items()},
        "cells": "".join(cells),
        "damaged": sorted({(page - 1) // per_cell for page in damaged}),
        "cut_off": sorted({(page - 1) // per_cell for page in survey.unclaimed()}),
    }


def _table_of(tree: str, source: Source) -> str:
    """Returns the table that a tree counts under. Shadow tables count under their search index."""
    if search.is_search(tree, source.schema):
        return tree.rpartition("_")[0]
    tables = source.schema.tables.values()
    return next((table.name for table in tables if any(index.name == tree for index in table.indexes)), tree)
