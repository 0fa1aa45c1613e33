"""A week of increments, one a minute: the cost of listing them, and of restoring one."""

from __future__ import annotations

import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import folding
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import known, listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.increments import chains, parts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import Point, points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.snapshots import manifests
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.edits import Edit, to_line

from benchmarks.measuring import megabytes, row, statedb
from benchmarks.stores import Stores
from tests.support.increments import increment
from tests.support.snapshots import store_at
from tests.support.stores import column

DAYS, MINUTES = 7, 1440
_LIMIT = 256e6


def listing_and_restore(stores: Stores) -> None:
    with stores.home_with(stores.inline) as home:
        store, output = home / "state.db", home.with_name("then.db")
        began = a_week_of(store)
        listed = listing.of(store_at(store))["copies"]
        if sum(each["increments"] or 0 for each in listed if each["checked"]) != DAYS * MINUTES:
            sys.exit(f"The catalog does not have the whole week: {listed}")
        os.sync()
        listings = [statedb("catalog", home) for _ in range(5)]
        minutes = MINUTES - 30
        at = began + 60 * (3 * MINUTES + minutes) + 20
        restore = statedb("restore", home, "--at", dates.exactly(at), "--output", output)
        before, after = (column(each, "SELECT count(*) FROM messages")[0] for each in (store, output))
        if after != before + minutes:
            sys.exit(f"The restore has {after - before} of the day's {minutes} messages.")
    seconds, size = min(listings).seconds, megabytes(stores.inline.stat().st_size)
    work = f"`statedb catalog` with {DAYS * MINUTES:,} increments and {DAYS} snapshots, {size}"
    row(work, "", f"{seconds:.2f} s", None, "under 1 s", seconds < 1)
    peaks = {
        "Its peak memory": max(each.peak for each in listings),
        "That of a restore to a time in that week": restore.peak,
    }
    for work, peak in peaks.items():
        row(work, "", megabytes(peak), None, "under 256 MB", peak < _LIMIT)


def a_week_of(store: Path) -> float:
    """Returns when it began. To take each increment would need half an hour, so each day is a copy of one real snapshot
    and one real chain, with increments that add a message and update a conversation."""
    statedb("snapshot", store)
    increment(store)
    model, began = points(store_at(store)).all[-1], int(time.time()) - 60 * DAYS * MINUTES - 30
    with closing(sqlite3.connect(store)) as db:
        db.row_factory = sqlite3.Row
        messages = [dict(each) for each in db.execute("SELECT * FROM messages ORDER BY id DESC LIMIT ?", (MINUTES,))]
    for day in range(DAYS):
        _a_day(model, day + 2, began + 60 * MINUTES * day, messages)
    shutil.rmtree(model.chain.folder)
    for suffix in ("", manifests.SUFFIX):
        os.unlink(model.chain.snapshot + suffix)
    return began


def _a_day(model: Point, number: int, began: float, messages: list[dict[str, object]]) -> None:
    when, ended = datetime.fromtimestamp(began, timezone.utc), began + 60 * MINUTES
    snapshot = shutil.copy(model.chain.snapshot, os.path.join(model.chain.snapshots, f"state.db-{when:%Y%m%d-%H%M}.gz"))
    place = {"snapshot": snapshot, "taken_at": when.isoformat(), "position": (number - 1, MINUTES, 1)}
    manifests.write({**model.backup.manifest, **place})
    chain = chains.Chain(chains.new_folder(snapshot, number))
    os.mkdir(chain.folder)
    times = dict.fromkeys(("certain_until", "swept_at", "verified_at"), ended)
    chain.save({**model.chain.head, **times, "started_at": began, "last": MINUTES})
    with known.editing(chain.source()) as record:
        record.update(known.nothing(), passed=MINUTES, passed_at=ended)

    def lines(minute: int) -> Iterator[bytes]:
        header, at = model.header, began + 60 * minute
        highest = header["sequences"]["messages"] + minute
        yield parts.header_line(
            {
                **header,
                "number": minute,
                "taken_at": at,
                "since": at - 60,
                "counts": {**header["counts"], "messages": header["counts"]["messages"] + minute},
                "sequences": {**header["sequences"], "messages": highest},
            }
        )
        yield to_line(Edit("messages", (highest,), {**messages[minute - 1], "id": highest}))
        yield to_line(Edit("sessions", (1,), {"message_count": minute}, is_patch=True))

    # The job folds an hour once the next has passed too.
    for hour, grouped in groupby(range(1, MINUTES + 1), lambda minute: (began + 60 * minute) // 3600):
        minutes = list(grouped)
        for run in [minutes] if time.time() > (hour + 2) * 3600 else [[each] for each in minutes]:
            draft = chain.path("draft")
            parts.write(draft, (line for minute in run for line in lines(minute)))
            parts.publish(draft, chain.folder, run[0], run[-1], began + 60 * run[-1])
            Path(draft).unlink(missing_ok=True)
    folding.fold(chain)
