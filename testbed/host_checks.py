"""Molecule's assertions about a host. Run there as root, with Hermes' interpreter.

`baseline` waits until Hermes is up and records the host; the other checks compare with that.
"""

from __future__ import annotations

import argparse
import gzip
import json
import re
import sqlite3
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import compare
import fake_services
import holders
import host_state as state
from host_state import Host

BASELINE = state.RECORDS / "baseline.json"
# What a running gateway makes by itself: its logs, its timers' files and its atomic writes.
GATEWAYS_OWN = re.compile(r"(profiles/[^/]+/)?((logs|cron|state)/.*|kanban\.db.*|\..*\.tmp|channel_directory\.json)")
# The writer commits five times a second, so this allows for a long wait on a lock.
LAST_COMMIT_SECONDS = 5

Problems = Iterator[str]


def baseline(host: Host) -> Problems:
    """Wait for Hermes to serve, and record the host."""
    if not _eventually(lambda: all(map(_gateway_is_up, host.profiles)) and not list(_serving(host))):
        yield "Hermes did not come up"
        yield from _serving(host)
    if host.damage["default"] != "incident":
        yield from _writer_commits()
    record = {
        "stores": {profile: state.identity(profile) for profile in host.profiles},
        "invocations": {unit: host.unit(unit)["InvocationID"] for unit in host.units},
        "holders": list(holders.open_store_files(state.HOME)),
        "files": state.files(),
    }
    BASELINE.write_text(json.dumps(record))


def untouched(host: Host) -> Problems:
    """The stores are the same files, as damaged as they were, and the same processes hold them."""
    before = _baseline()
    yield from _serving(host)
    if host.damage["default"] != "incident":
        yield from _writer_commits()
    for unit, invocation in before["invocations"].items():
        if host.unit(unit)["InvocationID"] != invocation:
            yield f"{unit} was restarted"
    for pid in set(before["holders"]) - set(holders.open_store_files(state.HOME)):
        yield f"process {pid} no longer holds the store"
    for profile in host.profiles:
        if state.identity(profile) != before["stores"][profile]:
            yield f"{profile}: the store was {before['stores'][profile]} and is {state.identity(profile)}"
        tokens = state.acknowledged()
        with compare.private_copy(state.store(profile)) as db:
            yield from compare.differences(state.original(profile), db, "messages")
            if profile == "default":
                yield from _tokens_kept(db, tokens)
            if any(compare.faults(db)) != (host.damage[profile] != "none"):
                yield f"{profile}: the store's health changed"


def no_new_files(host: Host) -> Problems:
    """Nothing was left in the home."""
    for name in set(state.files()) - set(_baseline()["files"]):
        if not GATEWAYS_OWN.fullmatch(name):
            yield f"new file: {name}"


def replaced(host: Host) -> Problems:
    """Each store is a new, sound file with every row and the old owner and mode; the old file is kept."""
    for profile in host.profiles:
        before, now = _baseline()["stores"][profile], state.identity(profile)
        if now["inode"] == before["inode"]:
            yield f"{profile}: the store was not replaced"
        if now["access"] != before["access"]:
            yield f"{profile}: owner and mode were {before['access']} and are {now['access']}"
        kept = list(state.incidents_of(state.home(profile)).glob("*/replaced/state.db"))
        if len(kept) != 1:
            yield f"{profile}: {len(kept)} replaced stores were kept, not one"
    yield from intact(host)


def intact(host: Host) -> Problems:
    """Each store is sound, and has every original row and every acknowledged write."""
    for profile in host.profiles:
        tokens = state.acknowledged()
        with compare.private_copy(state.store(profile)) as db:
            yield from (f"{profile}: {found}" for found in compare.problems(state.original(profile), db))
            if profile == "default":
                yield from _tokens_kept(db, tokens)


def restarted_once(host: Host) -> Problems:
    """Each unit went down and up exactly once, and the writer committed on both sides of that."""
    yield from _serving(host)
    for unit in host.units:
        if state.starts(unit) != 2:
            yield f"{unit} was restarted {state.starts(unit) - 1} times"
    # One entry for each writer process, in order: the last token that it committed.
    last_tokens = list({token.rpartition("n")[0]: token for token in state.acknowledged()}.values())
    expected = 1 if host.damage["default"] == "incident" else 2
    if len(last_tokens) != expected:
        yield f"{len(last_tokens)} writer processes committed, not {expected}"
    elif expected == 2:
        with compare.private_copy(state.store("default")) as db:
            recent = db.execute(
                "SELECT 1 FROM messages WHERE content = ? AND timestamp > ?",
                (last_tokens[0], host.last_stop(state.WRITER_UNIT) - LAST_COMMIT_SECONDS),
            ).fetchone()
        if not recent:
            yield "no commit from just before the stop is in the store"
    yield from _writer_commits()


def stores_a_turn(host: Host) -> Problems:
    """Each gateway itself stores a new question and its answer, and search finds them."""
    for profile in host.profiles:
        token = f"turn{uuid.uuid4().hex}"
        fake_services.say(f"Remember {token}", to=f"hermes{state.suffix(profile)}")
        if not _eventually(lambda p=profile, t=token: _roles_found(p, t) == ["user", "assistant"], 10):
            yield f"{profile}: the gateway answered, but did not store the turn"


def snapshot_taken(host: Host) -> Problems:
    """Each store has a sound snapshot with every original row."""
    for profile in host.profiles:
        snapshots = sorted(state.snapshots_of(state.home(profile)).glob("state.db-*.gz"))
        if not snapshots:
            yield f"{profile}: no snapshot"
            continue
        with tempfile.TemporaryDirectory() as scratch:
            unpacked = Path(scratch, "state.db")
            unpacked.write_bytes(gzip.decompress(snapshots[-1].read_bytes()))
            with compare.private_copy(unpacked) as db:
                found = compare.problems(state.original(profile), db)
                yield from (f"{snapshots[-1]}: {problem}" for problem in found)


def no_home(host: Host) -> Problems:
    """Nobody has been given a Hermes home."""
    for path in [*Path("/home").glob("*/.hermes"), *Path("/root").glob(".hermes")]:
        yield f"{path} was created"


def _baseline() -> Any:
    return json.loads(BASELINE.read_text())


def _eventually(condition: Callable[[], object], seconds: float = 90) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


def _gateway_is_up(profile: str) -> bool:
    status = state.home(profile) / "gateway_state.json"
    return status.exists() and json.loads(status.read_text())["gateway_state"] == "running"


def _serving(host: Host) -> Problems:
    held = holders.open_store_files(state.HOME)
    for unit, profile in zip(host.units, [*host.profiles, "default"]):
        if str(state.store(profile)) not in held.get(int(host.unit(unit)["MainPID"]), ()):
            yield f"{unit} is not running on {state.store(profile)}"
    for pid, names in held.items():
        yield from (f"process {pid} holds {name}" for name in names if holders.is_stale(name))


def _writer_commits() -> Problems:
    committed = len(state.acknowledged())
    if not _eventually(lambda: len(state.acknowledged()) > committed, seconds=20):
        yield "the writer commits nothing now"


def _tokens_kept(db: sqlite3.Connection, tokens: list[str]) -> Problems:
    stored = Counter(text for (text,) in db.execute("SELECT content FROM messages WHERE content GLOB 'ack*'"))
    yield from (f"{token} is stored {stored[token]} times" for token in tokens if stored[token] != 1)


def _roles_found(profile: str, token: str) -> list[str]:
    query = "SELECT role FROM messages WHERE id IN (SELECT rowid FROM messages_fts(?)) ORDER BY id"
    with compare.private_copy(state.store(profile)) as db:
        return [role for (role,) in db.execute(query, (token,))]


CHECKS = {
    check.__name__: check
    for check in (
        baseline,
        untouched,
        no_new_files,
        replaced,
        intact,
        restarted_once,
        stores_a_turn,
        snapshot_taken,
        no_home,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    host = Host()
    compare.exit_on([f"{name}: {found}" for name in parser.parse_args().checks for found in CHECKS[name](host)])


if __name__ == "__main__":
    main()
