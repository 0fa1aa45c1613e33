"""Adds to the old host's stores the messages that the new host stored before it failed. Each is an ordinary merge.

A merge can bring back what was deleted on purpose. So it is done unasked only in the run that has started the old host
again, and takes only the conversations that got a message."""

from __future__ import annotations

import os
from dataclasses import replace

from ...errors import StatedbError, explain
from ...host import files
from ...recovery import locking, outcome, prepare
from ...recovery.cutover import run
from ...recovery.operations.request import MERGE
from ...sqlitefile.pages import SIDECARS
from ...text import printable
from . import arrived_stores, old_host
from .formats import COPYING, MERGING, Standing
from .site import MoveAnswer, Site


def merge_back(site: Site, new: Standing) -> MoveAnswer:
    here, lines, merged = site.request.move_from, [], []
    record = old_host.record_of(site)
    if record["state"] != COPYING:
        raise StatedbError(f"Another run is moving {site.home.folder}. Run this again.", code="other_run")
    site.save_departure({**record, "state": MERGING})
    for name in new["strays"]:
        path, key = site.path(old_host.RETURNED, name), name.partition("/")[2]
        with site.home.account.acting():
            if not files.may_exist(path):
                continue  # the operator has removed it on the new host
        if name in new.get("to_merge", {}):
            problem = _merge(site, path, key, new["to_merge"][name])
            if not problem:
                merged.append(name)
                lines.append(f"They were added to {os.path.join(site.home.folder, key)} on {here}.")
                with site.home.account.acting():
                    for suffix in ("", *SIDECARS):
                        files.remove(path + suffix)
                continue
            lines.append(f"WARNING: they could not be added to {key} on {here}. {problem}")
        lines.append(f"A copy of that store is now on {here}. {arrived_stores.how_to_merge(path, here)}")
    site.save_departure(record)
    return {"changed": bool(merged), "standing": Standing(merged=merged), "summary": list(map(printable, lines))}


def finish(site: Site) -> MoveAnswer:
    """Ends a merge that was killed, which may have left Hermes stopped."""
    lines = []
    for store in site.stores():
        if result := run.resume(store, site.settings):
            if result["outcome"] == outcome.FAILED:
                raise StatedbError(result["msg"], code="start_failed")
            lines.append(result["msg"])
        with locking.as_operator(store):
            prepare.take_over(store)
    site.save_departure({**old_host.record_of(site), "state": COPYING})
    return {"changed": True, "standing": site.standing(COPYING, None), "summary": lines}


def _merge(site: Site, path: str, key: str, highest: int) -> str | None:
    """Returns why the store is as it was. Raises if Hermes may not serve."""
    store = site.home.sibling(os.path.dirname(os.path.join(site.home.folder, key)))
    try:
        sessions = list(arrived_stores.stored_after(site.home, path, highest))
        settings = replace(
            site.settings, operation=MERGE, restore_from=path, sessions=sessions, confirm=[site.settings.host_name]
        )
        result = run.begin(store, settings)
    except (StatedbError, OSError) as error:
        return str(explain(error))
    if result["outcome"] == outcome.READY:
        (result,) = run.conclude([(store, result["incident"])], settings)
    if result["outcome"] == outcome.FAILED:
        remedy = arrived_stores.how_to_merge(path, site.request.move_from)
        raise StatedbError(f"Adding the new host's messages has failed. {result['msg']} {remedy}", code="start_failed")
    return None if outcome.succeeded(result) else result["msg"]
