"""Checks the services that use a store, above all whether the gateway really has the store open."""

from __future__ import annotations

from collections.abc import Iterator

from ..findings import STALE_HANDLES, UNKNOWN, Advisory, Finding, finding
from ..hermes import fence, gateway, launches
from ..hermes.services import Services
from ..hermes.store import Store
from ..host import holders
from ..next_step import advice

GATEWAY = "gateway"

_SHORTEST_STOP = 30


def judge_gateway(found: gateway.Gateway | None, store: Store, scan: holders.Scan) -> list[Finding]:
    """Reports a gateway that runs without its store as `stale_handles`, since the fix is the same: a restart."""
    if found and (moved_to := fence.moved_to(store)):
        pid = found.process.pid
        message = f"a gateway (pid {pid}) runs here, though the home has moved to {moved_to}. Stop it"
        return [finding(UNKNOWN, GATEWAY, message, code="second_gateway", pid=pid)]
    if not _why(found, store, scan):
        return []
    # Check again: the gateway may have opened the store since that scan, or begun to exit.
    scan = holders.scan(store.path)
    found = gateway.find(store, scan)
    reason = _why(found, store, scan)
    if not found or not reason:
        return []
    pid = found.process.pid
    message = f"the gateway (pid {pid}) runs without its store, and saves nothing until it is restarted: {reason}"
    return [finding(STALE_HANDLES, GATEWAY, message, code="gateway_without_store", pid=pid)]


def _why(found: gateway.Gateway | None, store: Store, scan: holders.Scan) -> str | None:
    if not found or found.is_leaving:
        return None
    return gateway.why_without_store(found, store, scan) if found.has_started else gateway.complaint(found, store)


def advisories(running: Services) -> Iterator[Advisory]:
    if standing := fence.read(running.store):
        yield Advisory(check="fenced", message=fence.describe(standing))
    for status in running.units:
        if status.stop_timeout < _SHORTEST_STOP:
            killed = f"{status.unit.name} is killed {status.stop_timeout:.0f} s into a stop"
            yield Advisory(check="stop_timeout", message=f"{killed}; set TimeoutStopSec=60 or more")
    process = running.gateway.process if running.gateway else None
    if process and not running.ends(process) and not launches.is_in_a_container(process):
        cause = "the gateway runs under no service manager, as with nohup or tmux, so a recovery could not restart it"
        remedy = advice("run `hermes gateway install`, or set {stop_command} and {start_command}")
        yield Advisory(check="unmanaged_gateway", message=f"{cause}; {remedy}")
    if running.has_gateway and not process:
        down = "Hermes' container is up, but the gateway in it is not running"
        yield Advisory(check="gateway_down", message=f"{down}; read its log, and restart the container")
