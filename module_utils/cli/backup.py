"""Sends a home off the host now, with the rows of this moment."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypedDict

from .. import findings
from ..backups import profile
from ..backups.increments import take
from ..backups.offsite import repository, rules, send, upkeep
from ..catalog.history import history
from ..catalog.offsite import place
from ..errors import StatedbError, explain
from ..hermes import homes
from ..hermes.store import Store
from ..host import files
from ..next_step import advice, step
from ..recovery.journal import Journal
from ..watchdog import offsite_access

_PATIENCE = 3600  # for the job, if it is sending just now


class Foreseen(TypedDict):
    changed: bool
    summary: list[str]


class Incomplete(send.Uploaded):
    failed: bool
    code: str
    msg: str


def now(
    store: Store, excluded: Sequence[str], watched: Sequence[str] = (), keep: int | None = None, *, dry_run: bool
) -> send.Uploaded | Foreseen:
    """If only some profiles are `watched`, the stores of the others go as plain databases, as they do with the job."""
    home = place.home_of(store)
    assert home.offsite
    send.require_apart(home.offsite, home.folder)
    ready = repository.ready(home, dry_run=dry_run)
    if dry_run:
        changes = (*ready.changes, f"send {home.folder} to {ready.there}")
        return Foreseen(changed=True, summary=[f"would {each}" for each in changes])
    with home.account.acting():
        profiles = {name: os.path.realpath(folder) for name, folder in homes.profiles(home.folder).items()}
    stores, problems, notes = {}, list[str](), list[str]()
    patterns = rules.as_patterns(excluded, home.folder, home.account.home)
    for name, folder in profiles.items():
        if watched and name not in watched:
            continue
        key = place.key_for(name)
        stores[key] = home.sibling(folder)
        _take_increments(stores[key], partial(send.may_leave, home, patterns, key), problems, notes)
    result = send.send(home, stores, excluded, patience=_PATIENCE, there=ready.there)
    problems += [f"{key} has no good snapshot, so it was not sent." for key in result["waiting"]] + result["problems"]
    ready.retire_old_keys(home, offsite_access.jobs_of(home.offsite, home.folder, home.account))
    if keep and not ready.is_new:
        notes += _remove_old_copies(home, ready.there, keep)
    notes += [f"WARNING: {each}" for each in (*result["warnings"], *ready.warnings)]
    summary = [*ready.done, *result["summary"], *notes]
    sent: send.Uploaded = {**result, "problems": problems, "warnings": [], "summary": summary}
    return Incomplete(**sent, failed=True, code="offsite_incomplete", msg=" ".join(problems)) if problems else sent


def _remove_old_copies(home: Store, there: place.Place, keep: int) -> list[str]:
    try:
        lines = upkeep.run(home, keep, there=there)
    except (StatedbError, OSError) as error:
        return [f"WARNING: old copies could not be removed. {explain(error)}"]
    due = upkeep.why_due(home)
    remedy = advice("Run {maintenance}.", otherwise=step("Remove them with restic forget --prune."))
    return [*lines, f"WARNING: {due} {remedy}"] if due else lines


def _take_increments(store: Store, is_sent: Callable[[Store], bool], problems: list[str], notes: list[str]) -> None:
    """A database with a fault is sent as it last was, and everything else as it is."""
    with store.account.acting():
        has_a_store = bool(files.size(store.path) or history(store))
    try:
        taken = profile.increment(store, Journal.has_installed)
    except (StatedbError, OSError) as error:
        problems.append(f"The newest rows of {store.path} were not sent. {explain(error)}")
        return
    # Another database or a file that has got no increment still goes, as a plain copy.
    results = [(store.database(name), each) for name, each in taken["databases"].items()]
    for database, result in [(store, taken), *results] if has_a_store else results:
        faults = [each["message"] for each in result["findings"] if each["verdict"] != findings.UNKNOWN]
        if faults and (database.has_sessions or is_sent(database)):
            remedy = advice("Run {recover}.")
            problems.append(f"{database.path} has a fault ({faults[0]}), so its newest rows may be missing. {remedy}")
        # These are told only once, and this increment may be the one that sees them.
        told = (result["went_back"], result["broken"], result["altered"] and take.on_alterations(result))
        notes += [f"WARNING: {database.path}: {each}" for each in told if each]
    if taken["files"] and taken["files"]["went_back"]:
        notes.append(f"WARNING: {store.folder}: {taken['files']['went_back']}")
