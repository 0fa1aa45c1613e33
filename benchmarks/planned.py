"""The time and memory of archiving and erasing, against a recovery of the same store with the same backups."""

from __future__ import annotations

import gzip
import socket
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.measuring import Cost, compare, medians, megabytes, row, statedb
from benchmarks.stores import Stores
from testbed import incident
from testbed.host_state import kept_for
from tests.support.conversations import hold
from tests.support.increments import increment
from tests.support.stores import column

SIZE, SMALLEST = 1_000_000_000, 10_000_000

_LIMIT, _INCREMENTS, _MORE_SNAPSHOTS = 256e6, 30, 6
_HALF_A_YEAR = 183 * 86400
_ERASED = "erased-0"


def against_a_recovery(stores: Stores, size: int = SIZE) -> None:
    store = stores.of_size(size)
    _age_half(store)
    # A small store is quickly done, and its times are the noisier.
    rounds, shown = 1 if size > SIZE // 4 else 2, megabytes(store.stat().st_size)
    recovery, archiving, erasure, with_more = medians(
        rounds,
        stores.scratch,
        lambda _: _recover(stores, store),
        lambda _: _archive(stores, store),
        lambda _: _erase(stores, store, 0),
        lambda _: _erase(stores, store, _MORE_SNAPSHOTS),
    )
    store.unlink()
    works = {
        f"`statedb archive` of half the conversations, {shown}": archiving,
        f"`statedb erase`, {shown}, with a snapshot and {_INCREMENTS} increments": erasure,
        "The same, from a week of snapshots that all have the conversation": with_more,
    }
    for work, cost in works.items():
        compare(work, "`statedb heal`", recovery.seconds, cost.seconds, 2)
        baseline, ratio = f"`statedb heal`: {megabytes(recovery.peak)}", cost.peak / recovery.peak
        row("Its peak memory", baseline, megabytes(cost.peak), ratio, "under 256 MB", cost.peak < _LIMIT)


def _recover(stores: Stores, store: Path) -> Cost:
    with _backed_up(stores, store) as live:
        before = _count(live)
        incident.damage(live)
        cost = statedb("heal", live)
        _require(_count(live) == before, "The recovery lost messages.")
    return cost


def _archive(stores: Stores, store: Path) -> Cost:
    with _backed_up(stores, store) as live:
        before, cost = _count(live), statedb("archive", live, "--after", "90d")
        (archive,) = kept_for(live.parent).glob("*/archived/*/*.db.gz")
        archived = _count(_unpacked(archive, stores.scratch / "host"))
        _require(archived > before / 4, f"Only {archived} of {before} messages were archived.")
        _require(archived + _count(live) == before, "The archive and the store do not have every message.")
    return cost


def _erase(stores: Stores, store: Path, more_snapshots: int) -> Cost:
    with _backed_up(stores, store, more_snapshots) as live:
        others = _count(live) - _count(live, _ERASED)
        cost = statedb("erase", live, "--session", _ERASED, "--confirm", socket.gethostname())
        _require(_count(live) == others, "The store does not have just the other messages.")
        for path in kept_for(live.parent).rglob("*.gz"):
            _require(not _has(path, f"{_ERASED} turn".encode()), f"{path} still has the conversation.")
    return cost


@contextmanager
def _backed_up(stores: Stores, store: Path, more_snapshots: int = 0) -> Iterator[Path]:
    """The conversation that is to be erased begins before the snapshots, and goes on in every third increment."""
    with stores.home_with(store) as home:
        live = home / "state.db"
        for number in range(1 + more_snapshots):
            hold(live, "erased", each=20)
            statedb("snapshot", live, "--label", f"day-{number}")
        for minute in range(_INCREMENTS):
            hold(live, f"minute-{minute}" if minute % 3 else "erased", each=20)
            increment(live)
        yield live


def _age_half(store: Path) -> None:
    """Ends every other conversation half a year ago. No text changes, so search need not follow."""
    old = "SELECT id FROM sessions WHERE rowid % 2"
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        triggers = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        db.execute(f"UPDATE messages SET timestamp = timestamp - {_HALF_A_YEAR} WHERE session_id IN ({old})")
        times = f"started_at = started_at - {_HALF_A_YEAR}, ended_at = ifnull(ended_at, started_at) - {_HALF_A_YEAR}"
        db.execute(f"UPDATE sessions SET {times} WHERE id IN ({old})")
        # The gateway drops the route of a conversation that has ended.
        db.execute(f"DELETE FROM gateway_routing WHERE json_extract(entry_json, '$.session_id') IN ({old})")
        for _, sql in triggers:
            db.execute(sql)


def _count(store: Path, session: str = "*") -> int:
    return int(column(store, "SELECT count(*) FROM messages WHERE session_id GLOB ?", session)[0])


def _unpacked(archive: Path, folder: Path) -> Path:
    with gzip.open(archive) as source, open(folder / "archive.db", "wb") as target:
        while piece := source.read(1 << 20):
            target.write(piece)
    return folder / "archive.db"


def _has(path: Path, text: bytes) -> bool:
    with gzip.open(path) as file:
        window = b""
        while piece := file.read(1 << 20):
            window = window[-len(text) :] + piece
            if text in window:
                return True
    return False


def _require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)
