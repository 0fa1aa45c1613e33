"""The time and memory of `statedb recover` on the incident, against the least that SQLite itself needs."""

from __future__ import annotations

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from testbed import external_layout, incident
from testbed.compare import SEARCH_INDEXES
from testbed.hermes import hermes_python

ROUNDS = 3


def run(scratch: Path) -> None:
    incident.build(scratch / "home")
    sound, damaged = scratch / "home" / "state.db", scratch / "damaged.db"
    print("| Layout | Size | SQLite alone | statedb recover | Ratio | Peak memory |\n|---|--:|--:|--:|--:|--:|")
    for layout in ("inline", "external content"):
        if layout != "inline":
            external_layout.convert(sound)
        shutil.copy(sound, damaged)
        incident.damage(damaged)
        rounds = [(timed(floor, sound, scratch), timed(recover, damaged, scratch)) for _ in range(ROUNDS)]
        (least, _), (ours, peak) = (min(each) for each in zip(*rounds))
        print(
            f"| {layout} | {sound.stat().st_size / 1e6:.0f} MB | {least:.1f} s | {ours:.1f} s | "
            f"{ours / least:.1f} | {peak / 1e6:.0f} MB |"
        )


def timed(work: Callable[[Path, Path], int], source: Path, scratch: Path) -> tuple[float, int]:
    folder = scratch / "output"
    folder.mkdir()
    began = time.perf_counter()
    peak = work(source, folder / "new.db")
    seconds = time.perf_counter() - began
    shutil.rmtree(folder)
    return seconds, peak


def recover(source: Path, output: Path) -> int:
    """Returns the peak memory of the largest process."""
    command = [Path(sys.executable).with_name("statedb"), "recover", "--source", source, "--output", output]
    child = subprocess.Popen([*command, "--hermes-python", hermes_python()], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit("The recovery was not complete.")
    return usage.ru_maxrss * 1024


def floor(source: Path, output: Path) -> int:
    """From a sound store: copy the data tables, build the indexes and search, and run the checks."""
    with closing(sqlite3.connect(output, isolation_level=None, uri=True)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768")
        db.execute("ATTACH ? AS old", (f"{source.as_uri()}?immutable=1",))
        db.execute("BEGIN")
        objects = db.execute(
            "SELECT type, name, sql FROM old.sqlite_master WHERE sql NOTNULL AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        for kind, name, sql in objects:
            if kind == "table" and not name.startswith("messages_fts"):
                db.execute(sql)
                db.execute(f"INSERT INTO main.{name} SELECT * FROM old.{name}")
        for kind, name, sql in objects:
            if kind in ("index", "view") or name in SEARCH_INDEXES:
                db.execute(sql)
        text = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"
        for index in SEARCH_INDEXES:
            inline = any(name == f"{index}_content" for _, name, _ in objects)
            db.execute(
                f"INSERT INTO main.{index} "
                + (
                    f"(rowid, content) SELECT id, {text} FROM main.messages"
                    if inline
                    else f"({index}) VALUES ('rebuild')"
                )
            )
        db.execute("COMMIT")
        db.execute("PRAGMA main.integrity_check").fetchall()
        for index in SEARCH_INDEXES:
            db.execute(f"INSERT INTO main.{index} ({index}, rank) VALUES ('integrity-check', 1)")
    return 0
