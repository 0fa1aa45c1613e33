"""Removes incident folders and captures whose rows are all in the store or in a later capture, and names the rest."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..catalog.archived.formats import FOLDER as ARCHIVED
from ..catalog.timeline import DAY
from ..errors import Unreadable
from ..hermes import identity, transcripts
from ..hermes.homes import DEFAULT_PROFILE
from ..hermes.store import Store
from ..hermes.tables import LEASES, MESSAGES
from ..host import disk, files
from ..host.records import BadRecord
from ..sqlitefile.database import Database
from ..sqlitefile.pages import PageFile
from . import inputs
from .diff import by_page
from .journal import CAPTURE, END, JOURNAL, REPORT, Journal
from .outcome import ABANDONED, INTERRUPTED, RECOVERED, REFUSED, Result

YOUNGEST = 7 * DAY
LONGEST = 30 * DAY  # for the newest incident, and for the last that installed a store, which a rollback needs


class _Standing(NamedTuple):
    journal: Journal
    age: float
    is_last: bool
    obstacle: str | None  # why it never expires

    @property
    def limit(self) -> int:
        return LONGEST if self.is_last else YOUNGEST

    @property
    def is_due(self) -> bool:
        return not self.obstacle and (self.age > self.limit or bool(self.journal.data.get("expired")))

    def __str__(self) -> str:
        store = self.journal.store
        what = "conversations" if store.has_sessions else "Hermes' files" if store.is_files else f"rows of {store.name}"
        holds = f"{self.journal.folder} holds {what}, also any that were deleted since"
        if self.obstacle:
            return f"{holds}. It stays until you remove it, because {self.obstacle}."
        return f"{holds}. It expires when it is {self.limit // DAY} days old."


def prune(store: Store, result: Result, *, dry_run: bool) -> None:
    """For a run that a person has started. As a rollback needs the last incident, two runs must agree on its age."""
    going, now = [], time.time()
    for each in _standings(store, dry_run=dry_run):
        if not each.is_due:
            result["summary"] += [f"Kept: {each}"] if _contents(each.journal) else []
        elif each.is_last and _contents(each.journal) and not _is_agreed(each.journal, now, dry_run=dry_run):
            result["summary"].append(f"Kept: {each} It is that old now, and goes when a run a day later agrees.")
        elif _contents(each.journal) or not _is_a_record(each):
            going.append(each.journal.folder)
            if not dry_run:
                _expire(each)
            result["summary"].append(f"{'Would remove' if dry_run else 'Removed'}: {each.journal.folder}")
    if not dry_run:
        _sweep(store)
    result["summary"] += _of_deleted_profiles(store)
    result.update({"pruned": going, "changed": result["changed"] or bool(going)})


def _sweep(store: Store) -> None:
    """A killed archiving leaves scratch files where no job may ever make its own."""
    with store.account.acting():
        for folder in store.snapshot_folders:
            with suppress(OSError):
                disk.sweep(folder)
                disk.sweep(os.path.join(folder, ARCHIVED))


def expire(store: Store, last_run: tuple[float, int] | None) -> list[tuple[Journal, str]]:
    """For the jobs, over the whole profile. One run with a wrong clock removes nothing: it marks an incident, and a run
    a day later has to agree. `last_run` is the time of the run before, and the highest sequence number then. Returns
    the old incidents that must stay and have not been told of, each with a sentence for the operator."""
    now, untold = time.time(), []
    for journal in Journal.of_profile(store) if last_run else ():
        is_new = last_run and journal.sequence > last_run[1] and journal.state == END
        if is_new and last_run and journal.ended_at < min(last_run[0], now) - DAY:
            journal.record(kept_from=now)
    for each in _standings(store, dry_run=False):
        journal, marked = each.journal, each.journal.data.get("due_at")
        if not each.is_due:
            if marked:
                journal.record(due_at=None)
            if each.age > LONGEST and not journal.data.get("told") and _contents(journal):
                untold.append((journal, str(each)))
        elif _is_agreed(journal, now):
            _expire(each)
    return untold


def _is_agreed(journal: Journal, now: float, *, dry_run: bool = False) -> bool:
    """Whether a run at least a day ago found it due too. If not, this run's finding is noted."""
    marked = journal.data.get("due_at")
    if journal.data.get("expired") or (marked and now - marked >= DAY):
        return True
    if not dry_run and (not marked or marked > now):
        journal.record(due_at=now)
    return False


def _standings(store: Store, *, dry_run: bool) -> Iterator[_Standing]:
    journals, now = Journal.of_profile(store), time.time()
    installed = [each for each in journals if each.data.get("installed")]
    last = [each for among in (journals, installed) for each in {one.store.name: one for one in among}.values()]
    for before, journal in zip([None, *journals], journals):
        age = now - journal.data.get("kept_from", journal.ended_at)
        # It is dated in the future. The note stops counting if it was this clock that was wrong.
        if age < -DAY and journal.state == END:
            age = now - journal.data.get("ahead_at", now)
            if not dry_run and ("ahead_at" not in journal.data or age < 0):
                journal.record(ahead_at=now)
        # One of the two had a wrong clock, so its time counts from the first run that would have removed it.
        is_misdated = before and journal.ended_at < before.ended_at - DAY and "kept_from" not in journal.data
        if is_misdated and age > YOUNGEST and journal.state == END:
            age = 0
            if not dry_run:
                journal.record(kept_from=now)
        yield _Standing(journal, age, journal in last, _obstacle(journal))


def _obstacle(journal: Journal) -> str | None:
    try:
        report = journal.report()
    except BadRecord:
        return "its report cannot be read"
    if journal.state != END:
        return "its run did not end"
    if journal.data.get("unsaved_views"):
        return "it has rows that are not in the store yet"
    if journal.data.get("outcome") not in (RECOVERED, REFUSED, ABANDONED, INTERRUPTED):
        return "its run failed"
    if report and report.get("quarantine"):
        return "it has quarantined rows"
    return "it may have rows that the store lacks" if report and not report.get("complete") else None


def _is_a_record(each: _Standing) -> bool:
    """Whether the journal has to outlive the copies. It has ids and counts only."""
    journal = each.journal
    # A rollback must not take an earlier incident for the last, and a sequence number must not be used twice.
    if each.is_last or journal.data.get("upgrade", {}).get("stands"):
        return True
    # Nothing else shows that these retired WALs were merged, or that these turns were imported once.
    beside = os.path.dirname(journal.store.path)
    if any(files.may_exist(os.path.join(beside, name)) for name in journal.data.get("retired", ())):
        return True
    imported = journal.data.get("imported_turns")
    return bool(imported and any(transcripts.is_there(journal.store.folder, name) for name in imported["progress"]))


def _contents(journal: Journal) -> list[str]:
    with journal.store.account.acting():
        return [name for name in files.names_in(journal.folder) if name not in (JOURNAL, REPORT)]


def _expire(each: _Standing) -> None:
    journal = each.journal
    # A full disk must not keep us from freeing it.
    with suppress(OSError):
        if not journal.data.get("expired"):
            journal.record(expired=True)
    for name in _contents(journal):
        journal.discard(name)
    if not _is_a_record(each):
        journal.discard()


def _of_deleted_profiles(store: Store) -> list[str]:
    top = store.location.top
    with store.account.acting():
        gone = identity.deleted(store.folder, top) if top and store.location.name == DEFAULT_PROFILE else {}
    return [
        f"Kept: the backups of the deleted profile {record['names'][-1]} hold conversations, and stay until you remove "
        f"{' and '.join(store.folders_of_profile(name))}."
        for name, record in gone.items()
    ]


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
                is_within = _has_all_rows(later.path(CAPTURE, name), of=old, has_sessions=later.store.has_sessions)
            if is_within:
                earlier.discard(CAPTURE)


def _has_all_rows(path: str, of: str, *, has_sessions: bool) -> bool:
    """In a store only messages must be unchanged, since Hermes updates a session's counters with each new message."""
    with suppress(OSError, Unreadable), PageFile(of) as old, PageFile(path) as new:
        changes = by_page.between(Database(old), Database(new), LEASES)
        fixed = (name for name in changes.written if name == MESSAGES or not has_sessions)
        rewritten = any(changes.written[name].keys() & changes.earlier[name].keys() for name in fixed)
        return not (changes.doubts or rewritten or any(changes.deleted.values()))
    return False
