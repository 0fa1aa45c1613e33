"""Step 1: the verdict, the remedy, and every refusal that can be known before anything is touched."""

from __future__ import annotations

import os
from typing import Any

from ..errors import NoSpace
from ..health import probe
from ..health.findings import DAMAGED, HEALTHY, NOT_WRITABLE, SEARCH_DAMAGED, STALE_HANDLES, UNKNOWN, WIPED
from ..hermes import services
from ..hermes.services import Services
from ..hermes.store import Store
from ..host import disk, holders, lease
from ..host.holders import Scan
from ..snapshots import manifests
from .journal import Journal
from .settings import Settings

NEEDS_ROOT = "Log in as a user with sudo, and add -K if it asks for a password."

_REMEDIES = {
    DAMAGED: "salvage it, merged with any older copies",
    SEARCH_DAMAGED: "keep every row, and build fresh search indexes",
}
_BY_HAND = {
    WIPED: (
        "recover.yml does not restore a wiped store. Build one with statedb recover, from this store and an older copy."
    ),
    STALE_HANDLES: (
        "recover.yml does not stop a process that holds a deleted file, since that would lose the commits in it. "
        "Do not restart it before the file is copied out of /proc/PID/fd; statedb fd-check gives the descriptor."
    ),
    NOT_WRITABLE: "Give the file back to the Hermes user with chown and chmod, then run this again.",
}


def make(store: Store, settings: Settings) -> dict[str, Any]:
    """The probe's result, with `action` (none, recover or refuse) and `plan`, a line for the operator."""
    result = probe.probe(store, probe.FULL, manifests.history(store), settings.controls, insist=True)
    interrupted = any(journal.interrupted for journal in Journal.all(store))
    refusals = [] if result["verdict"] == HEALTHY else _refusals(store, settings, result)
    if interrupted:
        action, plan = "recover", "finish the recovery that is under way or was interrupted"
    elif result["verdict"] == HEALTHY:
        action, plan = "none", "nothing to do"
    elif refusals:
        action, plan = "refuse", f"refused, and nothing was changed. {' '.join(refusals)}"
    else:
        restart = f"; restart {', '.join(result['services'])}" if result["services"] else "; no service runs on it"
        action, plan = "recover", _REMEDIES[result["verdict"]] + restart
    return {
        **result,
        "action": action,
        "plan": plan,
        "refusals": refusals,
        "plan_lines": [result["summary"], f"Plan: {plan}"],
    }


def stop_refusals(running: Services, scan: Scan, settings: Settings) -> list[str]:
    """Why the store's users cannot be stopped. Asked again just before the stop."""
    refusals = [f"{holder} holds a deleted file. {_BY_HAND[STALE_HANDLES]}" for holder in scan.stale]
    for holder in running.foreign:
        can_be_ended = holder.handles and holder.process.uid == running.store.account.uid
        if not (settings.end_foreign_holders and can_be_ended):
            offer = ", or set statedb_end_foreign_holders=true to have it ended" if can_be_ended else ""
            refusals.append(
                f"{holder} uses the store and is no service of ours. Close it{offer}. "
                "If it is a service, name it in statedb_services, or set statedb_stop_command "
                "and statedb_start_command."
            )
    denied = running.uncontrollable()
    if denied:
        refusals.append(f"{running.store.account.name} has no right to stop {', '.join(denied)}. {NEEDS_ROOT}")
    return refusals


def _refusals(store: Store, settings: Settings, result: dict[str, Any]) -> list[str]:
    messages: dict[str, str] = {}
    for finding in result["findings"]:
        if finding["verdict"] in (WIPED, NOT_WRITABLE) or (
            finding["verdict"] == UNKNOWN and finding["check"] == "read"
        ):
            sentence = finding["message"][0].upper() + finding["message"][1:].rstrip(".")
            messages.setdefault(finding["verdict"], f"{sentence}. {_BY_HAND.get(finding['verdict'], '')}".rstrip())
    if messages:
        return list(messages.values())
    scan = holders.scan(store.path)
    refusals = stop_refusals(services.running(store, settings.controls, scan), scan, settings)
    folder = os.path.dirname(store.path)
    with store.account.acting():
        try:
            disk.require(folder, disk.recovery_needs(store.path), "a recovery")
        except NoSpace as error:
            return [*refusals, str(error)]
        if os.stat(store.path).st_uid != store.account.uid:
            refusals.append(
                f"The store belongs to {result['owner']}, "
                f"but the work would run as {store.account.name}, and could not "
                f"keep its owner. Log in as {result['owner']} or with sudo, and set statedb_hermes_user."
            )
        if not scan.complete and not lease.supported(folder):
            refusals.append(
                f"{disk.filesystem_type(folder)} has no leases, so only root can prove that nobody holds the store. "
                f"{NEEDS_ROOT}"
            )
    if not refusals and result["verdict"] not in _REMEDIES:
        refusals.append(f"The verdict is {result['verdict']}: {result['findings'][0]['message']}. Run this again.")
    return refusals
