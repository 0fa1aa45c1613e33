"""All that the jobs do for a home behind a fence: they alert if a move stays unfinished, or if it has ended and a
gateway runs here again.

A copy from here might be outdated, and a heartbeat from here would hide a failure of the new host."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ...alerts.message import CRITICAL
from ...health import services
from ...hermes import fence, gateway
from ...hermes.formats import Fence
from ...host import holders
from ...recovery import locking
from .. import notify
from ..config import Config
from ..problems import JOBS, Sign
from ..profiles import Profile

CHECK = "fence"

_PATIENCE = 15 * 60


def fence_of(profiles: Sequence[Profile]) -> Fence | None:
    """Returns None for a Hermes that a move has yet to stop, since that still needs its backups."""
    standing = fence.read(profiles[0].store) if profiles else None
    if standing and not standing["moved_to"] and any(holders.scan(each.store.path).holders for each in profiles):
        return None
    return standing


def watch(config: Config, profiles: Sequence[Profile], standing: Fence) -> None:
    for profile in profiles:
        sign = _second_gateway(profile) if standing["moved_to"] else _left_stopped(profile, standing)
        with profile.edit() as (_, found):
            if standing["moved_to"] and not found.seen(JOBS, CHECK):
                found.drop_all()  # nothing here will check them again
            found.note(JOBS, CHECK, sign)
    with config.memory.edit() as state:
        state["watched_at"] = time.time()
    notify.send_alerts(config)


def _second_gateway(profile: Profile) -> Sign | None:
    store, scan = profile.store, holders.scan(profile.store.path)
    seen = [each["message"] for each in services.judge_gateway(gateway.find(store, scan), store, scan)]
    remedy = profile.config.remedy("health")
    return Sign(CRITICAL, "a second gateway runs on the old host", seen, remedy) if seen else None


def _left_stopped(profile: Profile, standing: Fence) -> Sign | None:
    if abs(time.time() - standing["at"]) < _PATIENCE or locking.is_taken(profile.store):
        return None
    return Sign(CRITICAL, "Hermes was left stopped", [fence.describe(standing)], profile.config.remedy("health"))
