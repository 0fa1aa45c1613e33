"""Sends a home off the host now, with the rows of this moment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from .. import findings
from ..backups.increments import take
from ..backups.offsite import repository, send, upkeep
from ..catalog.offsite import place
from ..catalog.snapshots import manifests
from ..errors import StatedbError, explain
from ..hermes import homes
from ..hermes.store import Store
from ..host import files
from ..recovery.journal import Journal
from ..watchdog import offsite_access

_PATIENCE = 3600  # for the job, if it is sending just now
_PAST = {"make": "made", "add": "added", "remove": "removed"}


def now(
    store: Store,
    excluded: Sequence[str],
    watched: Sequence[str] = (),
    keep: int | None = None,
    *,
    dry_run: bool,
) -> dict[str, object]:
    """If only some profiles are `watched`, the stores of the others go as plain databases, as they do with the job."""
    home = place.home_of(store)
    assert home.offsite
    send.require_apart(home.offsite, home.folder)
    ready = repository.ready(home, dry_run=dry_run)
    if dry_run:
        changes = (*ready.changes, f"send {home.folder} to {ready.there}")
        return {"changed": True, "summary": [f"would {each}" for each in changes]}
    with home.account.acting():
        profiles = {name: os.path.realpath(folder) for name, folder in homes.profiles(home.folder).items()}
    stores, problems, notes = {}, list[str](), list[str]()
    for name, folder in profiles.items():
        if watched and name not in watched:
            continue
        its = stores[place.key_for(name)] = home.sibling(folder)
        _take_increment(its, problems, notes)
    result = send.send(home, stores, excluded, patience=_PATIENCE)
    problems += [f"{key} has no good snapshot, so it was not sent." for key in result["waiting"]] + result["problems"]
    ready.retire_old_keys(home, offsite_access.jobs_of(home.offsite, home.folder, home.account))
    if keep and not ready.is_new:
        notes += _remove_old_copies(home, keep)
    notes += [f"WARNING: {each}" for each in (*result["warnings"], *ready.warnings)]
    made = [_done(each) for each in ready.changes]
    failure = {"failed": True, "code": "offsite_incomplete", "msg": " ".join(problems)} if problems else {}
    return {**result, **failure, "problems": problems, "warnings": [], "summary": [*made, *result["summary"], *notes]}


def _done(change: str) -> str:
    verb, _, rest = change.partition(" ")
    return f"{_PAST[verb]} {rest}"


def _remove_old_copies(home: Store, keep: int) -> list[str]:
    try:
        lines = upkeep.run(home, keep)
    except (StatedbError, OSError) as error:
        return [f"WARNING: old copies could not be removed. {explain(error)}"]
    due = upkeep.why_due(home)
    return [*lines, f"WARNING: {due} Run hermes_ops.statedb.maintenance."] if due else lines


def _take_increment(store: Store, problems: list[str], notes: list[str]) -> None:
    """A store with a fault is sent as it last was, and everything else as it is."""
    with store.account.acting():
        if not (files.size(store.path) or manifests.history(store)):
            return
    try:
        taken = take.increment(store, was_replaced=partial(Journal.installed_since, store))
    except (StatedbError, OSError) as error:
        problems.append(f"The newest rows of {store.path} were not sent. {explain(error)}")
        return
    faults = [each["message"] for each in taken["findings"] if each["verdict"] != findings.UNKNOWN]
    if faults:
        problems.append(
            f"{store.path} has a fault ({faults[0]}), so its newest rows may be missing. Run "
            "hermes_ops.statedb.recover."
        )
    # These are told only once, and this increment may be the one that sees them.
    told = (taken["went_back"], taken["broken"], taken["altered"] and take.on_alterations(taken))
    notes += [f"WARNING: {store.path}: {each}" for each in told if each]
