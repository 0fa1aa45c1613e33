"""Writes the store as it was at some time into a new file. It never installs that."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TypedDict

from ..catalog import choice, conversations
from ..catalog.increments import chains, replay
from ..catalog.snapshots import manifests
from ..catalog.sources import Maker
from ..hermes.store import Store
from ..salvage import recover
from ..salvage.formats import Report
from ..salvage.report import summary


class Restored(TypedDict):
    output: str | None
    source: str
    taken_at: float | None
    gaps: list[str]
    report: Report
    summary: list[str]


def restore(store: Store, wanted: str, output: str, sessions: Sequence[str] = ()) -> Restored:
    output = os.path.abspath(store.account.expand(output))
    with store.account.acting():
        recover.require_free(output)
    chosen = choice.choose(store, wanted)
    donors = search_donors(store, chosen.source)
    with store.scratch(os.path.dirname(output)) as scratch:
        source = chosen.path(store, scratch)
        # A copy of ours has passed its checksum, so an odd value in it is what Hermes stored, and no reason to refuse.
        report = store.runtime.call(
            recover.recover, [source], donors, output, True, None, maker(source, sessions), only_first=True
        )
    lines = [summary.headline(report, ""), f"Restored from: {chosen}", *chosen.gaps, *summary.describe(report)[1:]]
    return {
        "output": report["output"],
        "source": chosen.source,
        "taken_at": chosen.taken_at,
        "gaps": list(chosen.gaps),
        "report": report,
        "summary": lines,
    }


def maker(source: str, sessions: Sequence[str]) -> Maker:
    return partial(conversations.make_only, list(sessions), source) if sessions else replay.make


def search_donors(store: Store, source: str) -> list[str]:
    """A lean snapshot has no search. The newest full one shows which kind of search the store had."""
    ours = manifests.of_store(store)
    with store.account.acting():
        found = chains.named(source)
        start = found[0].snapshot if found else source
        is_lean = any(each["snapshot"] == start and each.get("search") == "none" for each in ours)
        full = manifests.newest(ours, manifests.FULL) if is_lean else None
    return [full["snapshot"]] if full else []
