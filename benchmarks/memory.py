"""The memory of the operations that compare one whole store with another."""

from __future__ import annotations

import os
import resource
import sqlite3
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.measuring import adopt_orphans, megabytes, row
from benchmarks.stores import Stores
from testbed import external_layout
from testbed.hermes import fill
from tests.support.host import Host

_LIMIT = 256e6


def largest_process(stores: Stores) -> None:
    store = stores.times(11)
    works = {
        "Catch-up after a fifth of the messages were pruned and a `VACUUM`": _catch_up_after_vacuum,
        "`restore.yml` onto an empty store": _restore_onto_nothing,
    }
    for name, work in works.items():
        with stores.home_with(store) as home, ProcessPoolExecutor(1) as pool:
            peak = pool.submit(_peak, work, home).result()
        size = megabytes(store.stat().st_size)
        row(f"{name}, {size}: its largest process", "", megabytes(peak), None, "under 256 MB", peak < _LIMIT)
    store.unlink()


def _peak(work: Callable[[Host], dict[str, object]], home: Path) -> int:
    adopt_orphans()
    with Host(home) as host:
        result = work(host)
    if result["outcome"] != "recovered":
        sys.exit(str(result["msg"]))
    with suppress(ChildProcessError):
        while os.wait():
            pass
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def _catch_up_after_vacuum(host: Host) -> dict[str, object]:
    external_layout.mark_stale(host.store)
    prepared = host.prepare()
    with closing(sqlite3.connect(host.store, isolation_level=None)) as db:
        db.execute("DELETE FROM messages WHERE id < (SELECT max(id) / 5 FROM messages)")
        db.execute("VACUUM")
    result = host.commit(prepared)
    if result.get("report", {}).get("rebuilt_after_stop"):
        sys.exit("The store was built again, so no catch-up was measured.")
    return result


def _restore_onto_nothing(host: Host) -> dict[str, object]:
    copy = host.store.rename(host.outside / "copy.db")
    fill(host.home, sessions=0, messages=0)
    return host.recover(operation="restore", restore_from=str(copy))
