"""Reports a rebuild, and the removal of old copies off the host."""

from __future__ import annotations

import os

from ...module_utils.findings import HEALTHY
from .told import Given, RoleReport, entry, sentences

_NO_ACCESS = (
    "No old copy off the host was removed, since the host's own login should not be able to. Give the workstation's in "
    "statedb_offsite_maintenance."
)


def rebuild_plan(given: Given) -> RoleReport:
    found = given.found()
    told = RoleReport([], [line for home in found.homes for line in home["summary"]], sentences(found.unseen))
    told.stores += ({**entry(store, changed=given.check_mode), "outcome": "planned"} for store in found.stores)
    told.stores += ({**each, "outcome": "refused", "code": found.code} for each in found.entries_for_unseen())
    return told


def rebuilds(given: Given) -> RoleReport:
    done = [each for step in ("fetched", "installed", "started") for each in given.items(step)]
    told = RoleReport([], [line for _, result in done for line in result.get("summary", ())])
    told.failure = sentences([result["msg"] for _, result in done if result.get("msg")])
    for store in given.found().stores:
        own = [result for home, result in done if store["path"].startswith(os.path.join(home["home"], ""))]
        problem = sentences([each["msg"] for each in own if each.get("msg")])
        is_changed = any(each.get("changed") for each in own)
        ended = entry(store, problem, changed=is_changed)
        # A store that an earlier run has rebuilt was not looked at by this one.
        verdict = HEALTHY if is_changed and not problem else ended["verdict"]
        told.stores.append({**ended, "verdict": verdict, "outcome": "failed" if problem else "rebuilt"})
    return told


def expiries(given: Given) -> RoleReport:
    results = [result for name in ("expired", "expired_there") for _, result in given.items(name)]
    failures = [each["msg"] for each in (given.checked, *results) if each.get("msg")]
    lines = [line for result in results for line in result.get("summary", ())]
    has_access = given.checked.get("expires_from") or failures
    return RoleReport([], lines if has_access else [_NO_ACCESS], sentences(failures))
