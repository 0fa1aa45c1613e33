"""All that the jobs do for a home that has moved to another host: they alert if a gateway runs in it again.

A copy from here would be outdated, and a heartbeat from here would hide a failure of the new host."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ...alerts.message import CRITICAL
from ...health import services
from ...hermes import fence, gateway
from ...host import holders
from .. import notify
from ..config import Config
from ..problems import JOBS, Sign
from ..profiles import Profile

_CHECK = "moved"


def destination(profiles: Sequence[Profile]) -> str | None:
    return fence.moved_to(profiles[0].store) if profiles else None


def watch(config: Config, profiles: Sequence[Profile]) -> None:
    for profile in profiles:
        store, scan = profile.store, holders.scan(profile.store.path)
        seen = [each["message"] for each in services.judge_gateway(gateway.find(store, scan), store, scan)]
        sign = Sign(CRITICAL, "a second gateway runs on the old host", seen, config.remedy("health"))
        with profile.edit() as (_, found):
            if not found.seen(JOBS, _CHECK):
                found.drop_all()  # nothing here will check them again
            found.note(JOBS, _CHECK, sign if seen else None)
    with config.memory.edit() as state:
        state["watched_at"] = time.time()
    notify.send_alerts(config)
