"""The cost of increments: of a tick, of an hour of them, and of a restore."""

from __future__ import annotations

import gzip
import json
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measuring import Cost, compare, medians, megabytes, row, run, statedb
from benchmarks.stores import Stores
from tests.support.host import Host
from tests.support.increments import files_of, increment
from tests.support.stores import run_sql

_COLUMNS = "session_id, role, content, tool_call_id, tool_calls, tool_name, timestamp, token_count, finish_reason"


class Job:
    """The increment job of a home, as its scheduler runs it."""

    def __init__(self, host: Host) -> None:
        played = host.play("watchdogs", statedb_scheduler="none", statedb_watchdog_dir=str(host.outside / "jobs"))
        if played.returncode:
            sys.exit(played.stdout)
        (self._program,) = host.outside.glob("jobs/*/statedb.pyz")
        self._memory = self._program.with_name("memory.json")

    def tick(self) -> Cost:
        cost = run([sys.executable, "-I", self._program, "run", "--due", "increment"])
        memory = json.loads(self._memory.read_text())
        record = memory["profiles"]["default"]["jobs"]["increment"]
        if record.get("succeeded") != record["started"]:
            sys.exit(f"The increment job did not do its work: {record} {memory['problems']}")
        record["started"] -= 60  # so that the next tick is due
        self._memory.write_text(json.dumps(memory))
        return cost


def ticks(stores: Stores) -> None:
    for store in (stores.inline, stores.tenfold):
        size = megabytes(store.stat().st_size)
        with _watched(stores, store) as (host, job):
            (lean,) = medians(1, stores.scratch, partial(statedb, "snapshot", host.store, "--lean", "--dest"))
            time.sleep(2)
            idle_seconds, idle, _ = min(job.tick() for _ in range(10))
            row(
                f"Increment job, nothing changed, CPU time, {size}",
                "",
                f"{idle:.2f} s",
                None,
                "under 0.3 s",
                idle < 0.3,
            )
            rounds = [(add_messages(host.store, 50), job.tick(), files_of(host.store)[-1]) for _ in range(5)]
            packed, stored = sum(each[0] for each in rounds) / 5, sum(each[2].stat().st_size for each in rounds) / 5
            baseline, ratio = f"those rows gzipped: {packed / 1000:.1f} kB", stored / packed
            row("The same, 50 new messages: bytes", baseline, f"{stored / 1000:.1f} kB", ratio, "at most 2", ratio <= 2)
            seconds, peak = min(each[1].seconds for each in rounds), max(each[1].peak for each in rounds)
            baseline, sweep = f"a lean snapshot: {lean.seconds:.1f} s", seconds - idle_seconds
            row("Its time", baseline, f"{seconds:.2f} s", seconds / lean.seconds, "", None)
            ratio = sweep / lean.seconds
            row("Of that, the sweep", baseline, f"{sweep:.2f} s", ratio, "at most 0.1", ratio <= 0.1)
            row("Its peak memory", "", megabytes(peak), None, "under 100 MB", peak < 100e6)


def an_hour(stores: Stores) -> None:
    """Sixty ticks, with about twenty messages between each two, and more during them."""
    for mode in ("WAL", "DELETE"):
        with _watched(stores, stores.tenfold, mode) as (host, job):
            host.start_plainly()
            cpu = 0.0
            for _ in range(60):
                time.sleep(1)
                cpu += job.tick().cpu
            host.stop()
            failed = int(host.acked[-1][-6:]) - len(host.acked)
        work = f"An hour of the job, {megabytes(stores.tenfold.stat().st_size)}, {mode} mode, live writer"
        measured = f"{cpu:.0f} s, {failed} failed writes"
        row(work, "one core: 3,600 s", measured, cpu / 3600, "under 0.02, and none", cpu < 72 and not failed)


def restore(stores: Stores) -> None:
    with stores.home_with(stores.inline) as home:
        store = home / "state.db"
        statedb("snapshot", store, "--label", "alone")
        with closing(sqlite3.connect(store, isolation_level=None)) as db:
            for minute in range(1440):
                db.execute("UPDATE sessions SET message_count = message_count + 1 WHERE rowid = ?", (minute % 300,))
                if not minute % 3:
                    add_messages(store, 1)
                increment(store)
        alone, with_a_day = medians(
            5,
            stores.scratch,
            *(
                lambda to, at=at: statedb("restore", store, "--at", at, "--output", to / "new.db")
                for at in ("alone", "now")
            ),
        )
    work = f"`statedb restore` with 1,440 increments, {megabytes(stores.inline.stat().st_size)}"
    compare(work, "the snapshot alone", alone.seconds, with_a_day.seconds, 1.2)


@contextmanager
def _watched(stores: Stores, store: Path, mode: str = "WAL") -> Iterator[tuple[Host, Job]]:
    """A home whose chain has begun at the day's snapshot."""
    with stores.home_with(store) as home, Host(home) as host:
        run_sql(host.store, f"PRAGMA journal_mode = {mode}")
        statedb("snapshot", home)
        job = Job(host)
        job.tick()
        yield host, job


def add_messages(store: Path, count: int) -> int:
    """Repeats some of the store's own messages. Returns their size as gzipped JSON."""
    with closing(sqlite3.connect(store)) as db, db:
        (last,) = db.execute("SELECT max(id) FROM messages").fetchone()
        rows = db.execute(
            f"SELECT {_COLUMNS} FROM messages WHERE id > ? LIMIT ?", (last * 37 % 15000, count)
        ).fetchall()
        db.executemany(f"INSERT INTO messages ({_COLUMNS}) VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return len(gzip.compress(json.dumps(rows, ensure_ascii=False).encode(), 6))
