"""Reports a rebuild, and the removal of old copies off the host."""

from __future__ import annotations

import os

from ...module_utils.findings import HEALTHY
from .told import Given, Told, entries_for_unseen, entry, sentences, unseen

_NO_ACCESS = (
    "No old copy off the host was removed, since the host's own login should not be able to. Give the workstation's in "
    "statedb_offsite_maintenance."
)


def rebuild_plan(given: Given) -> Told:
    found = given.found()
    stores = [entry(store, changed=given.check_mode, outcome="planned") for store in found["stores"]]
    stores += entries_for_unseen(found, outcome="refused", code=found.get("code"))
    return Told(stores, [line for home in found["homes"] for line in home["summary"]], sentences(unseen(found)))


def rebuilds(given: Given) -> Told:
    done = [each for step in ("fetched", "installed", "started") for each in given.items(step)]
    told = Told([], [line for _, result in done for line in result.get("summary", ())])
    told.failure = sentences([result["msg"] for _, result in done if result.get("msg")])
    for store in given.found()["stores"]:
        own = [result for home, result in done if store["path"].startswith(os.path.join(home["home"], ""))]
        problem = sentences([each["msg"] for each in own if each.get("msg")])
        is_changed = any(each.get("changed") for each in own)
        # A store that an earlier run has rebuilt was not looked at by this one.
        seen = {"verdict": HEALTHY} if is_changed and not problem else {}
        outcome = "failed" if problem else "rebuilt"
        told.stores.append(entry({**store, **seen}, problem, changed=is_changed, outcome=outcome))
    return told


def expiries(given: Given) -> Told:
    results = [result for name in ("expired", "expired_there") for _, result in given.items(name)]
    failures = [each["msg"] for each in (given.checked, *results) if each.get("msg")]
    lines = [line for result in results for line in result.get("summary", ())]
    has_access = given.checked.get("expires_from") or failures
    return Told([], lines if has_access else [_NO_ACCESS], sentences(failures))
