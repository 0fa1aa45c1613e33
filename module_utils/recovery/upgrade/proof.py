"""Whether an installed Hermes does its work on the home, and the home has all that it had."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

from ... import progress
from ...catalog import choice, history
from ...errors import StatedbError
from ...findings import DAMAGED, NOT_WRITABLE, SEARCH_DAMAGED, UNKNOWN, WIPED, settled
from ...health import probe
from ...hermes import selftest
from ...hermes.services import Services
from ...hermes.store import Store
from ...host import files, sqlite_locks
from ...next_step import step
from ...process import deadline
from ...quantities import duration_text
from ...text import counted, printable
from .. import captures
from ..cutover import verification
from ..settings import Settings
from . import comparing, pins
from .home import UpgradeIncident


def migrate(store: Store, limit: int) -> None:
    """Hermes migrates a store when it opens it. Its other databases have their turn when it first uses them."""
    progress.report(f"migrating the store of profile {store.profile}")
    with store.account.acting():
        if not files.size(store.path):
            raise StatedbError(f"{store.path} is gone or empty.", code="upgrade_lost_data")
    try:
        with deadline.within(limit), sqlite_locks.standing_in(store.path):
            problem = store.runtime.in_home(store.folder).call(selftest.write_and_search, path=store.path)["problem"]
    except deadline.Overdue:
        cause = f"The new Hermes did not open {store.path} within {duration_text(limit)}."
        longer = step("If it needs longer, raise {upgrade_timeout}.")
        raise StatedbError(cause, longer, code="migration_failed") from None
    if problem:
        raise StatedbError(f"The new Hermes fails on {store.path}: {problem}.", code="migration_failed")
    with store.account.acting():
        files.sync(os.path.dirname(store.path))  # SQLite does not, when it removes the WAL


def serves(each_running: Sequence[Services], settings: Settings) -> None:
    """The services started together, so only the first store waits for them to settle."""
    for number, running in enumerate(each_running):
        own = dataclasses.replace(settings, settle_seconds=0) if number else settings
        if trouble := verification.verify(running, own, None):
            said = f"Hermes does not serve on {running.store.path}: {trouble.message.rstrip('.')}."
            raise StatedbError(said, code="start_failed" if trouble.kind == verification.SERVICE else "not_proven")


def is_sound(store: Store) -> None:
    """The messages of a session store are compared one by one, so only another database is judged by its backups."""
    progress.report(f"checking {store.name}")
    result = probe.probe(store, probe.FULL, None if store.has_sessions else history.history(store), insist=True)
    for found in settled(result["findings"]):
        if found["verdict"] in (WIPED, DAMAGED, SEARCH_DAMAGED, NOT_WRITABLE, UNKNOWN):
            cause = f"{store.path} is not healthy now ({found['verdict']}): {found['message'].rstrip('.')}."
            raise StatedbError(cause, code="not_proven" if found["verdict"] == UNKNOWN else "upgrade_lost_data")


def lacks_nothing(incident: UpgradeIncident, stores: Sequence[Store], *, is_live: bool) -> tuple[int, bool]:
    """Returns how many messages were compared, and whether the layout of a store has changed."""
    progress.report("comparing the messages and the cron jobs")
    earlier, lost, kept, is_migrated = incident.captures(), list[str](), 0, False
    for store in (each for each in stores if each.has_sessions):
        label, copy = incident.facts["pin"], earlier.get(store.path)
        if not (copy or pins.has(store, label)):
            if incident.origin is incident.lead:
                raise StatedbError(f"No copy of {store.path} is left to compare it with.", code="not_proven")
            continue  # it was made after the upgrade that this run takes up
        prunes = store.folder in incident.facts["pruning"]
        # A long read of the live file could keep Hermes from writing.
        with store.scratch() as scratch, store.scratch() as second:
            present = captures.keep(store, scratch, incident.lead.kind.name) if is_live else store.path
            copy = copy or store.runtime.call(comparing.unpacked, choice.choose(store, label).source, second)
            found = store.runtime.call(comparing.messages, present, copy, prunes)
        kept, is_migrated = kept + found["kept"], is_migrated or found["is_migrated"]
        if found["problem"]:
            lost.append(f"the messages of {store.path} cannot be read ({found['problem']})")
        elif found["gone"]:
            lost.append(f"{store.path} lacks {counted(found['gone'], 'messages')} that it had")
    for main in incident.profiles:
        with pins.files_at(main, incident.facts["pin"]) as pinned:
            lost += comparing.lost_files(main, pinned) if pinned else ()
    if lost:
        raise StatedbError(printable(f"Something is missing: {'; '.join(lost)}."), code="upgrade_lost_data")
    return kept, is_migrated
