"""A search through a week of increments, one a minute, whose chains follow one another as a real week's do."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments.hashes import LONG
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.increments import parts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.edits import Edit, to_line

from benchmarks.measuring import megabytes, row, run, statedb
from benchmarks.stores import Stores
from benchmarks.week import DAYS, MINUTES
from tests.support.increments import increment
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import statedb as answer_of

_WORD = "Quokkapfad"
_SECONDS, _BYTES = 5, 256e6


def in_a_week(stores: Stores) -> None:
    with stores.home_with(stores.inline) as home:
        store = home / "state.db"
        deleted = a_week_of_talk(store)
        for arguments, wanted in ((["--deleted"], deleted), ([_WORD.lower()], {f"brief-{day}" for day in range(DAYS)})):
            found = json.loads(answer_of("find", home, *arguments, "--json").stdout)
            if {each["id"] for each in found["conversations"]} != wanted or found["not_checked"]:
                sys.exit(f"The search for {arguments} has found {found['total']} of {len(wanted)} conversations.")
        os.sync()
        snapshots = [each.source for each in points(store_at(store)).snapshots()]
        baseline = run(["sh", "-c", 'gzip -dc "$@" >/dev/null', "sh", *snapshots]).cpu
        searches = {"a rare word": [_WORD], "two common words": ["the", "and"], "what is deleted": ["--deleted"]}
        costs = {name: [statedb("find", home, *each) for _ in range(3)] for name, each in searches.items()}
        week = f"{DAYS * MINUTES:,} increments and {DAYS} snapshots, {megabytes(store.stat().st_size)}"
    for name, rounds in costs.items():
        seconds, cpu = min(rounds).seconds, min(each.cpu for each in rounds)
        unpacking, measured = (
            f"gunzip of the snapshots: {baseline:.1f} s of CPU",
            f"{seconds:.1f} s, {cpu:.1f} s of CPU",
        )
        row(
            f"`statedb find` for {name} in {week}", unpacking, measured, cpu / baseline, "under 5 s", seconds < _SECONDS
        )
    peak = max(each.peak for rounds in costs.values() for each in rounds)
    row("Its peak memory", "", megabytes(peak), None, "under 256 MB", peak < _BYTES)


def a_week_of_talk(store: Path) -> set[str]:
    """Returns the conversations that were deleted. The snapshots are real, and so are the increments on either side of
    them. To take the others would need half an hour, so they are written from what is done to the store."""
    deleted: set[str] = set()
    for day in range(DAYS):
        snapshot(store)
        increment(store)
        with closing(sqlite3.connect(store)) as db, db:
            db.row_factory = sqlite3.Row
            _write_chain(store, _a_day(db, day, deleted), db)
    return deleted


def _a_day(db: sqlite3.Connection, day: int, deleted: set[str]) -> Iterator[list[Edit]]:
    """Yields each minute's edits. It has a message, and each hour a new conversation takes the place of the oldest."""
    said = db.execute("SELECT * FROM messages ORDER BY id DESC LIMIT ?", (MINUTES,)).fetchall()
    model = dict(db.execute("SELECT * FROM sessions ORDER BY rowid DESC").fetchone())

    def insert(table: str, values: dict[str, object]) -> Edit:
        marks = ", ".join("?" * len(values))
        rowid = db.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", [*values.values()]).lastrowid
        return Edit(table, (rowid,), {**values, "id": values["id"] or rowid})

    def begin(name: str) -> Edit:
        return insert("sessions", {**model, "id": name, "title": name, "parent_session_id": None})

    def delete(name: str) -> list[Edit]:
        deleted.add(name)
        gone = []
        for table, column in (("messages", "session_id"), ("session_model_usage", "session_id"), ("sessions", "id")):
            gone += [
                Edit(table, (each[0],), None)
                for each in db.execute(f"SELECT rowid FROM {table} WHERE {column} = ?", (name,))
            ]
            db.execute(f"DELETE FROM {table} WHERE {column} = ?", (name,))
        return gone

    childless = (
        "SELECT id FROM sessions WHERE id NOT IN (SELECT ifnull(parent_session_id, '') FROM sessions) ORDER BY rowid"
    )
    for minute in range(MINUTES - 1):
        name, edits = f"talk-{day}-{minute // 60}", []
        if not minute % 60:
            edits += [*delete(db.execute(childless).fetchone()[0]), begin(name)]
        if minute == 700:
            told = {**said[0], "id": None, "session_id": f"brief-{day}", "content": f"Der {_WORD} ist gesperrt."}
            edits += [begin(f"brief-{day}"), insert("messages", told)]
        if minute == 701:
            edits += delete(f"brief-{day}")
        edits.append(insert("messages", {**said[minute], "id": None, "session_id": name}))
        db.execute("UPDATE sessions SET message_count = ? WHERE id = ?", (minute % 60 + 1, name))
        values = dict(db.execute("SELECT rowid, * FROM sessions WHERE id = ?", (name,)).fetchone())
        rowid = values.pop("rowid")
        short = {column: value for column, value in values.items() if len(str(value)) < LONG}
        yield [*edits, Edit("sessions", (rowid,), short, is_patch=True)]


def _write_chain(store: Path, minutes: Iterator[list[Edit]], db: sqlite3.Connection) -> None:
    """As the job leaves them: one file for each hour, and the last two hours not yet folded."""
    first = points(store_at(store)).all[-1]
    chain, header, lines, start = first.chain, first.header, [], 2
    for number, edits in enumerate(minutes, start):
        counts = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in header["counts"]}
        sequences, at = dict(map(tuple, db.execute("SELECT * FROM sqlite_sequence"))), parts.now()
        header = {**header, "number": number, "taken_at": at, "since": header["taken_at"]}
        lines += [parts.header_line({**header, "counts": counts, "sequences": sequences}), *map(to_line, edits)]
        if not number % 60 or (number > MINUTES - 120 and chain.number == DAYS):
            parts.write(chain.path("draft"), lines)
            parts.publish(chain.path("draft"), chain.folder, start, number, at)
            Path(chain.path("draft")).unlink(missing_ok=True)
            lines, start = [], number + 1
