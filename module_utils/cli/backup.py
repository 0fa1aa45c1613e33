"""Sends a home off the host now, with the rows of this moment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TypedDict

from .. import findings
from ..backups.increments import take
from ..backups.offsite import repository, send, upkeep
from ..catalog.history import history
from ..catalog.offsite import place
from ..errors import StatedbError, explain
from ..hermes import homes
from ..hermes.store import Store
from ..host import files
from ..next_step import advice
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
    for name, folder in profiles.items():
        if watched and name not in watched:
            continue
        its = stores[place.key_for(name)] = home.sibling(folder)
        _take_increment(its, problems, notes)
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
    return [*lines, f"WARNING: {due} {advice('Run {maintenance}.')}"] if due else lines


def _take_increment(store: Store, problems: list[str], notes: list[str]) -> None:
    """A store with a fault is sent as it last was, and everything else as it is."""
    with store.account.acting():
        if not (files.size(store.path) or history(store)):
            return
    try:
        taken = take.increment(store, was_installed=partial(Journal.has_installed, store))
    except (StatedbError, OSError) as error:
        problems.append(f"The newest rows of {store.path} were not sent. {explain(error)}")
        return
    faults = [each["message"] for each in taken["findings"] if each["verdict"] != findings.UNKNOWN]
    if faults:
        remedy = advice("Run {recover}.")
        problems.append(f"{store.path} has a fault ({faults[0]}), so its newest rows may be missing. {remedy}")
    # These are told only once, and this increment may be the one that sees them.
    told = (taken["went_back"], taken["broken"], taken["altered"] and take.on_alterations(taken))
    notes += [f"WARNING: {store.path}: {each}" for each in told if each]
