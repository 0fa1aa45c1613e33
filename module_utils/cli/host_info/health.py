"""Each store's health: its verdict, its snapshots and its watchdog."""

from __future__ import annotations

import time

from ...backups.offsite import upkeep
from ...catalog.increments import chains
from ...catalog.offsite import place
from ...catalog.snapshots import manifests
from ...errors import StatedbError
from ...hermes.services import Controls
from ...hermes.store import Store, Wanted
from ...recovery import outcome, store_probe
from ...watchdog import job_status
from . import stores


def survey(wanted: Wanted, controls: Controls, depth: str, watchdog_dir: str | None) -> stores.HostSurvey:
    return stores.survey(wanted, lambda found: [_describe(store, controls, depth, watchdog_dir) for store in found])


def _describe(store: Store, controls: Controls, depth: str, watchdog_dir: str | None) -> stores.Described:
    good = filter(manifests.is_good, manifests.of_store(store))
    taken_at = max(map(manifests.taken_at, good), default=None)
    try:
        newest = chains.newest_moment(store)
    except (StatedbError, OSError):
        newest = taken_at  # increments that cannot be read cannot be restored
    sent = place.sent_until(store)
    return {
        **store_probe.examine(store, depth, controls),
        "snapshot_age_seconds": None if taken_at is None else max(0, round(time.time() - taken_at)),
        "restorable_age_seconds": None if newest is None else max(0, round(time.time() - newest)),
        "offsite_age_seconds": None if sent is None else max(0, round(time.time() - sent)),
        "maintenance_due": upkeep.why_due(store) if place.home_of(store) is store else None,
        "watchdog": job_status.of(store, watchdog_dir),
        "healings": outcome.recent(store),
    }
