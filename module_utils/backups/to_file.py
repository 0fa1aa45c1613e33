"""Writes the store as it was at some time into a new file. It never installs that."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TypedDict

from ..catalog import candidates, choice, erasures
from ..catalog.points import points
from ..catalog.snapshots import manifests
from ..catalog.sources import Origin
from ..hermes.store import Store
from ..host import files
from ..salvage import recover
from ..salvage.formats import Report
from ..salvage.options import Options
from ..salvage.report import summary
from ..salvage.report.report import SUFFIX
from ..writer import owed_work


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
    with store.scratch(os.path.dirname(output)) as scratch:
        source, chosen = chosen.fetched(store, scratch)
        found, options = sources_for(store, source, sessions)
        report = store.runtime.call(write, source, found, output, options)
    lines = [summary.headline(report, ""), f"Restored from: {chosen}", *chosen.gaps, *chosen.notes]
    return {
        "output": report["output"],
        "source": chosen.source,
        "taken_at": chosen.taken_at,
        "gaps": [*chosen.gaps, *report.get("in_doubt", ())],
        "report": report,
        "summary": lines + summary.describe(report)[1:],
    }


def write(source: str, found: list[str], output: str, options: Options) -> Report:
    """Runs under Hermes' interpreter. The file is exactly the past, with all the work that was owed then."""
    # A copy of ours has passed its checksum, so an odd value in it is what Hermes stored, and no reason to refuse.
    report = recover.recover([source], found, output, True, options, only_first=True)
    if report["output"] and (owed := owed_work.find(output)):
        report["may_repeat"] = owed_work.ids(owed)
        files.write_json(output + SUFFIX, report)
    return report


def sources_for(store: Store, source: str, sessions: Sequence[str]) -> tuple[list[str], Options]:
    """Returns the other copies that a restore may need. A lean snapshot has no search, and the newest full one shows
    which kind the store had. A chain may have the earlier text of a message that is in doubt."""
    present = points(store)
    is_lean = any(each.source == source.partition("!")[0] and not each.has_search for each in present.backups)
    full = present.newest(manifests.FULL) if is_lean else None
    lenders = [
        each.source
        for each in present.backups
        if any(one["rows"] and one["after"] >= 0 for one in each.known["doubts"])
    ]
    with store.account.acting():
        origins = candidates.origins(store, [source, *lenders])
    spares: dict[str, Origin] = {name: {**origin, "is_spare": True} for name, origin in origins.items()}
    erased = erasures.times(store) if store.has_sessions else {}
    options = Options(origins=spares, only={source: sessions}, is_sound=True, erased=erased)
    return [*([full.source] if full else []), *lenders], options
