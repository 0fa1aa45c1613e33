"""Hold a recovered store and its report against the truth, with SQLite alone."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testbed.scene import Scene

LEASES = ("compression_locks", "session_turn_leases", "gateway_heartbeats")

Key = tuple[Any, ...]
Rows = dict[Key, tuple[int, dict[str, Any]]]  # by primary key: the rowid, and each column's type and value


@dataclass
class Judgement:
    limit: int = 0  # rows that survive whole in some source
    reached: int = 0  # of those, the ones that are in the output, exact
    missed: list[str] = field(default_factory=list)
    unmarked: list[str] = field(default_factory=list)  # altered rows that pass as exact
    wrong: list[str] = field(default_factory=list)  # false statements, and rows that came back from deletion


def read_rows(path: Path) -> dict[str, Rows]:
    """Every data table, with values as bytes, so that invalid text and storage types count."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        query = (
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' "
            "AND name NOT GLOB 'messages_fts*'"
        )
        return {name: read_table(db, name) for (name,) in db.execute(query).fetchall() if name not in LEASES}


def read_table(db: sqlite3.Connection, name: str, where: str = "") -> Rows:
    db.text_factory = lambda raw: raw.decode(errors="surrogateescape")
    columns = db.execute("SELECT name, pk FROM pragma_table_info(?)", (name,)).fetchall()
    key = [column for column, place in sorted(columns, key=lambda each: each[1]) if place]
    rows = {}
    for rowid, *values in db.execute(f'SELECT rowid, * FROM "{name}" NOT INDEXED {where}'):
        row = {column: (type(value), value) for (column, _), value in zip(columns, values)}
        rows[tuple(row[column][1] for column in key) or (rowid,)] = rowid, row
    return rows


def judge(scene: Scene, found: dict[str, Rows], report: dict[str, Any] | None, *, with_older: bool) -> Judgement:
    """Without a report, as for other tools, no row counts as marked."""
    result = Judgement()
    past = read_rows(scene.history.older)
    for table, truth in read_rows(scene.truth).items():
        if table not in found and report and report["quarantine"] and not with_older:
            continue  # nothing is left to say that there was such a table
        output, before = found.get(table, {}), past.get(table, {})
        account = (report or {"tables": {}})["tables"].get(table, {})
        partial, uncertain, lost = (keys(account, name) for name in ("partial_keys", "uncertain_keys", "lost_keys"))
        for key, (rowid, row) in truth.items():
            if table == "state_meta" and key[0].startswith("fts_"):
                continue
            got = output.get(key, (0, None))[1]
            if got and got.keys() != row.keys():
                got, row = _by_position(got, row)
            survives = scene.survives(table, rowid)
            earlier = before.get(key, (0, None))[1]
            if survives or (with_older and earlier):
                result.limit += 1
                # A row that was changed since the older copy may be marked and brought up to date instead.
                if got == row or (not survives and (got == earlier or (key in partial and earlier != row))):
                    result.reached += 1
                else:
                    result.missed.append(f"{table} {key}")
            if got and got not in (row, earlier) and key not in partial:
                result.unmarked.append(f"{table} {key}")
            if report and not got and (report["complete"] or not (key in lost or _admits_more(report, table, key))):
                result.wrong.append(f"{table} {key} is lost, and the report does not say so")
        for key in output.keys() - truth.keys() - uncertain - partial:
            (result.wrong if key in before else result.unmarked).append(f"{table} {key} is not in the store")
        result.wrong += [f"{table} {key} is there, yet called lost" for key in lost & output.keys()]
        if account and account["rows"] != len(output):
            result.wrong.append(f"{table} has {len(output)} rows, not {account['rows']}")
    return result


def _by_position(got: dict[str, Any], row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Where the schema is lost, so are the name and the default of a column that only this store had."""
    places = {f"recovered_column_{at + 1}": name for at, name in enumerate(row)}
    named = {places.get(name, name): value for name, value in got.items() if name not in places or value[1] is not None}
    return named, {name: value for name, value in row.items() if name in named}


def keys(account: dict[str, Any], name: str) -> set[Key]:
    return {tuple(map(_part, key if isinstance(key, list) else [key])) for key in account.get(name, ())}


def _part(part: Any) -> Any:
    """The report writes text that is not valid as x'hex'."""
    is_hex = isinstance(part, str) and part.startswith("x'")
    return bytes.fromhex(part[2:-1]).decode(errors="surrogateescape") if is_hex else part


def _admits_more(report: dict[str, Any], table: str, key: Key) -> bool:
    account = report["tables"].get(table)
    return not account or account["more_may_be_lost"] or key in keys(account, "withheld_keys")
