"""The cost of the snapshots and of the watch job."""

from __future__ import annotations

import sys
from pathlib import Path

from benchmarks import baselines
from benchmarks.measuring import Cost, compare, medians, megabytes, row, run, statedb
from benchmarks.stores import Stores
from tests.support.host import Host, wait_for

# Where SQLite starts the WAL over, and so what the watch job meets on a store in use.
_FULL_WAL = 4_000_000


def snapshots(stores: Stores) -> None:
    peaks = []
    for store, rounds in ((stores.inline, 5), (stores.tenfold, 3)):
        backup, full, lean = _snapshots(store, rounds, stores.scratch)
        size = megabytes(store.stat().st_size)
        compare(f"Daily snapshot, {size}", "backup API and `gzip -6`", backup.seconds, full.seconds, 1)
        compare(f"Lean snapshot, {size}", "the same", backup.seconds, lean.seconds, None)
        peaks.append(full.peak)
    growth, tenth = peaks[1] / peaks[0], f"a tenth of the size: {megabytes(peaks[0])}"
    row("Peak memory of that daily snapshot", tenth, megabytes(peaks[1]), growth, "flat: at most 1.25", growth <= 1.25)


def watch(stores: Stores) -> None:
    small, large = (_watch(stores, store) for store in (stores.inline, stores.tenfold))
    work = f"Watch job, CPU time, {megabytes(stores.tenfold.stat().st_size)}, live writer"
    met = max(small, large) < 0.3
    row(work, f"a tenth of the size: {small:.2f} s", f"{large:.2f} s", large / small, "under 0.3 s", met)


def _snapshots(store: Path, rounds: int, scratch: Path) -> list[Cost]:
    return medians(
        rounds,
        scratch,
        lambda folder: baselines.back_up(store, folder / "copy.db"),
        lambda folder: statedb("snapshot", store, "--dest", folder),
        lambda folder: statedb("snapshot", store, "--dest", folder, "--lean"),
    )


def _watch(stores: Stores, store: Path) -> float:
    """The median of five runs."""
    with stores.home_with(store) as home, Host(home) as host:
        host.start()
        wait_for(lambda: (home / "state.db-wal").stat().st_size > _FULL_WAL * 0.8)
        played = host.play("watchdogs", statedb_scheduler="none", statedb_watchdog_dir=str(host.outside / "jobs"))
        if played.returncode:
            sys.exit(played.stdout)
        (program,) = host.outside.glob("jobs/*/statedb.pyz")
        return sorted(run([sys.executable, "-I", program, "run", "watch"]).cpu for _ in range(5))[2]
