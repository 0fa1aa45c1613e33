"""Each store's health: its verdict, its snapshots and its watchdog."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ...backups.offsite import upkeep
from ...catalog.offsite import place
from ...catalog.points import points
from ...catalog.snapshots import manifests
from ...health import probe
from ...hermes.services import Controls
from ...hermes.store import Store, Wanted
from ...recovery import store_probe
from ...watchdog import job_status
from . import agenda, profile, stores


def survey(
    wanted: Wanted,
    controls: Controls,
    depth: str,
    watchdog_dir: str | None,
    *,
    ignored: Sequence[str] = (),
    acknowledged: Sequence[str] = (),
    dry_run: bool = False,
) -> stores.HostSurvey:
    def watched(store: Store) -> profile.Watched:
        seen = profile.watched(store, ignored, watchdog_dir)
        return seen._replace(acknowledged=[*seen.acknowledged, *acknowledged])

    def describe_others(store: Store) -> list[profile.OtherDatabase]:
        return profile.others(store, watched(store), depth, controls, dry_run=dry_run)

    return stores.survey(
        wanted,
        lambda found: [_describe(store, watched(store), controls, depth, watchdog_dir, dry_run) for store in found],
        describe_others,
    )


def _describe(
    store: Store, seen: profile.Watched, controls: Controls, depth: str, watchdog_dir: str | None, dry_run: bool
) -> stores.Described:
    present = points(store, trusting=True)
    taken_at = max(filter(None, map(present.newest_time, (manifests.FULL, manifests.LEAN))), default=None)
    newest = present.newest_time()
    sent = place.sent_until(store)
    result = probe.heeding(store_probe.examine(store, depth, controls, dry_run=dry_run), seen.acknowledged)
    return {
        **result,
        "advisories": result["advisories"] + profile.advisories_of_files(store),
        "has_open_alert": bool(profile.open_alert(store, seen)),
        "snapshot_age_seconds": None if taken_at is None else max(0, round(time.time() - taken_at)),
        "restorable_age_seconds": None if newest is None else max(0, round(time.time() - newest)),
        "offsite_age_seconds": None if sent is None else max(0, round(time.time() - sent)),
        "maintenance_due": upkeep.why_due(store) if place.home_of(store) is store else None,
        "watchdog": job_status.of(store, watchdog_dir),
        "healings": agenda.recent(store),
    }
