"""A probe that also checks the store against its snapshots and incidents."""

from __future__ import annotations

import os
import time

from ..catalog import candidates, checks, history, verdicts
from ..catalog.archived import shelf
from ..catalog.offsite import fetch
from ..errors import StatedbError
from ..findings import Finding
from ..health import probe
from ..health.result import Probe
from ..hermes import homes
from ..hermes.services import Controls
from ..hermes.store import Store
from ..host import accounts, disk, files, holders
from ..sqlitefile.pages import SIDECARS
from . import retired_wal
from .journal import Journal


def examine(store: Store, depth: str, controls: Controls | None = None, *, dry_run: bool = False) -> Probe:
    """Unless it is a `dry_run`, the store's increments learn what was found."""
    last, began = None if dry_run else checks.last_increment(store), time.time()
    result = probe.probe(store, depth, history.history(store), controls, also=around(store))
    if result["findings"] or result["depth"] == probe.FULL:
        checks.note(store, last, result["findings"])
        if not dry_run:
            verdicts.note(store, result["findings"], began)
    result["advisories"] += shelf.advisories(store) if depth == probe.FULL else []
    return result


def around(store: Store) -> list[Finding]:
    """Returns the findings that come from incidents, snapshots and retired WALs, not from the store file."""
    return Journal.unfinished(store) + history.doubts(store) + retired_wal.findings(store)


def examine_named(store: Store, depth: str) -> Probe:
    """Probe a path that an operator typed, and note the profiles that were not checked."""
    require_a_store(store)
    result = examine(store, depth)
    with store.account.acting():
        others = [name for name, folder in homes.profiles(store.folder).items() if folder != store.folder]
    if others and store.has_sessions and os.path.basename(store.path) == homes.STORE:
        result["not_checked"].append(
            f"This home has other profiles, each with a store of its own: {', '.join(others)}. "
            f"Use statedb probe --all-profiles, or probe each folder in {os.path.join(store.folder, 'profiles')}"
        )
    if homes.hides_profiles(store.folder):
        result["not_checked"].append(f"The profiles in {os.path.join(store.folder, 'profiles')} cannot be listed")
    return result


def ever_had_a_store(store: Store) -> bool:
    if any(files.may_exist(store.path + suffix) for suffix in ("", *SIDECARS)) or holders.scan(store.path).holders:
        return True
    if not store.account.may_write(store.folder) and os.path.isdir(store.folder) and not accounts.is_root():
        return True  # cannot tell, so assume that it had one
    with store.account.acting():
        if candidates.of(store):
            return True
    try:
        return fetch.has_a_copy(store)
    except StatedbError:
        return True


def _has_copies(store: Store) -> bool:
    with store.account.acting():
        return not store.has_sessions and bool(candidates.of(store))


def require_a_store(store: Store) -> None:
    """Refuse a path that never held a store, so that it is not reported as wiped."""
    folder, name = os.path.split(store.path)
    is_hidden = not os.access(folder if store.has_sessions else disk.nearest(folder), os.R_OK | os.X_OK)
    if is_hidden or any(os.path.lexists(store.path + each) for each in ("", *SIDECARS)):
        return
    # An empty folder can be a home that has lost everything.
    if name == homes.STORE and (homes.is_home(store.folder) or not os.listdir(folder)):
        return
    if not (history.history(store) or holders.scan(store.path).holders or _has_copies(store)):
        raise StatedbError(
            f"There is no {store.path}, and nothing shows that there was. Name a database, or a Hermes home.",
            code="bad_path",
        )
