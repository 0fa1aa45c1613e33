"""Removes incident folders and captures whose rows are all in the store or in a later capture."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ..errors import Unreadable
from ..hermes import transcripts
from ..hermes.store import Store
from ..hermes.tables import LEASES, MESSAGES
from ..host import files
from ..host.records import BadRecord
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from . import inputs
from .diff import by_page
from .journal import CAPTURE, END, Journal
from .outcome import ABANDONED, INTERRUPTED, RECOVERED, REFUSED, Result

YOUNGEST = 7 * 86400


def prune(store: Store, result: Result, *, dry_run: bool) -> None:
    """Remove old incidents, except the newest and the last one that installed a store, which a rollback needs."""
    journals = Journal.all(store)
    kept = journals[-1:] + [each for each in journals if each.data.get("installed")][-1:]
    going = [each for each in journals if each not in kept and _is_spent(each)]
    for journal in going:
        if not dry_run:
            journal.discard()
        result["summary"].append(f"{'Would remove' if dry_run else 'Removed'}: {journal.folder}")
    result.update({"pruned": [journal.folder for journal in going], "changed": result["changed"] or bool(going)})


def _is_spent(journal: Journal) -> bool:
    try:
        report = journal.report()
    except BadRecord:
        return False
    whole = not report or (report.get("complete") and not report.get("quarantine"))
    ended_well = journal.state == END and journal.data.get("outcome") in (RECOVERED, REFUSED, ABANDONED, INTERRUPTED)
    # Keep the journal while its retired WALs exist: it is the only record that they were merged.
    beside = os.path.dirname(journal.store.path)
    if any(files.may_exist(os.path.join(beside, name)) for name in journal.data.get("retired", ())):
        return False
    # Likewise, it is the only record that these turns were imported once.
    imported = journal.data.get("imported_turns")
    if imported and any(transcripts.is_there(journal.store.folder, each) for each in imported["progress"]):
        return False
    is_old = time.time() - journal.ended_at > YOUNGEST
    return bool(whole) and ended_well and is_old and not journal.data.get("unsaved_views")


def drop_captures_within(later: Journal) -> None:
    """Each refused run leaves a capture. Delete the earlier ones whose rows are provably all in `later`'s."""
    name = os.path.basename(later.store.path)
    report = later.report()
    lent = {each["path"] for each in report["sources"] if each["rows_used"]} if report else set()
    for earlier in Journal.all(later.store):
        old = earlier.path(CAPTURE, name)
        is_spare = earlier.state == END and earlier.data.get("outcome") in (REFUSED, ABANDONED)
        if is_spare and earlier.id != later.id and old not in lent and not inputs.views_of(earlier):
            with later.store.account.acting():
                is_within = _has_all_rows(later.path(CAPTURE, name), of=old)
            if is_within:
                earlier.discard(CAPTURE)


def _has_all_rows(path: str, of: str) -> bool:
    """Only messages must be unchanged, since Hermes updates a session's counters with each new message."""
    with suppress(OSError, Unreadable), PageFile(of) as old, PageFile(path) as new:
        changes = by_page.between(Database(old), Database(new), LEASES)
        rewritten = changes.written.get(MESSAGES, {}).keys() & changes.earlier.get(MESSAGES, {}).keys()
        return not (changes.doubts or rewritten or any(changes.deleted.values()))
    return False
