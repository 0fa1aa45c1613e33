"""What the default jobs cost in an hour in which Hermes stores nothing."""

from __future__ import annotations

import sqlite3
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import median

from benchmarks.measuring import megabytes, row, statedb
from benchmarks.stores import Stores
from testbed import gateway
from testbed.hermes import hermes_python, write_config
from tests.support.host import Host
from tests.support.scheduler import Scheduler

_BLOCK = 512


def an_hour(stores: Stores) -> None:
    size = stores.inline.stat().st_size
    for has_gateway in (False, True):
        floor, cpu, written = map(median, zip(*_hours(stores, has_gateway)))
        work = f"An hour of the default jobs, idle store of {megabytes(size)}"
        work = "The same, beside an idle gateway" if has_gateway else work
        row(f"{work}: CPU", f"the floor: {floor:.2f} s", f"{cpu:.2f} s", cpu / floor, "at most 1.5", cpu <= 1.5 * floor)
        ratio = written / size
        row(
            "Its bytes written",
            f"the store: {megabytes(size)}",
            f"{written / 1e6:.1f} MB",
            ratio,
            "at most 0.05",
            ratio <= 0.05,
        )


def _hours(stores: Stores, has_gateway: bool) -> list[tuple[float, float, int]]:
    """Returns the floor, the CPU time and the bytes written of three hours in a row."""
    with stores.home_with(stores.inline) as home, Host(home) as host:
        write_config(home)
        statedb("snapshot", home)
        with zipfile.ZipFile(empty := host.outside / "empty.pyz", "w") as archive:
            archive.writestr("__main__.py", "")
        with _gateway_in(home) if has_gateway else nullcontext():
            played = host.play("watchdogs", statedb_scheduler="none", statedb_watchdog_dir=str(host.outside / "jobs"))
            if played.returncode:
                sys.exit(played.stdout)
            cron = Scheduler(next(host.outside.glob("jobs/*/statedb.pyz")), host.outside)
            cron.settle()
            while cron.now % 3600 != 3540:
                cron.tick()
            hours = [_hour(cron, empty, stores.inline) for _ in range(3)]
        jobs = cron.memory["profiles"]["default"]["jobs"]
        if cron.memory["problems"] or min(jobs[each]["succeeded"] for each in ("watch", "health")) < cron.now - 3600:
            sys.exit(f"The jobs did not do their work: {jobs} {cron.memory['problems']}")
    return hours


@contextmanager
def _gateway_in(home: Path) -> Iterator[None]:
    gateway.start(home, str(hermes_python()))
    try:
        yield
    finally:
        gateway.stop(home)


def _hour(cron: Scheduler, empty: Path, store: Path) -> tuple[float, float, int]:
    starts, ticks = zip(*((cron.tick(0, empty), cron.tick()) for _ in range(60)))
    began = time.process_time()
    with closing(sqlite3.connect(f"{store.as_uri()}?immutable=1", uri=True)) as db:
        db.execute("PRAGMA integrity_check").fetchall()
    floor = time.process_time() - began + sum(each.ru_utime + each.ru_stime for each in starts)
    return floor, sum(each.ru_utime + each.ru_stime for each in ticks), sum(each.ru_oublock for each in ticks) * _BLOCK
