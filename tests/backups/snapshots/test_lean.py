"""Snapshots without search, and what a recovery makes of snapshots."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import candidates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed import compare, incident, judge
from testbed.host_state import snapshots_of
from tests.support.snapshots import plant, snapshot, store_at, unpacked
from tests.support.stores import column, destroy, query, run_sql, salvage, tree

SEARCH = "SELECT name, sql FROM sqlite_master WHERE name LIKE 'messages_fts%' ORDER BY name"


@pytest.fixture
def any_store(either, tmp_path, in_process):
    (tmp_path / "home").mkdir()
    return shutil.copy(either.newest, tmp_path / "home" / "state.db")


def test_it_has_every_row_and_no_search(any_store, tmp_path):
    run_sql(
        any_store, "CREATE TABLE new (a, b); INSERT INTO new (rowid, a, b) VALUES (7, x'00ff', CAST(x'ff' AS TEXT))"
    )
    run_sql(any_store, "UPDATE sqlite_sequence SET seq = 99999; PRAGMA application_id = 42")
    lean = unpacked(snapshot(any_store, lean=True), tmp_path)
    assert query(lean, SEARCH) == [] and lean.stat().st_size < any_store.stat().st_size * 0.7
    tables = ("messages", "sessions", "session_model_usage", "gateway_routing", "sqlite_sequence")
    for statement in (
        *(f"SELECT rowid, * FROM {name}" for name in tables),
        "SELECT rowid, a, hex(b), typeof(b) FROM new",
    ):
        assert query(lean, statement) == query(any_store, statement)
    assert column(lean, "PRAGMA application_id") == [42]


def test_it_is_skipped_until_a_row_changes(store, in_process):
    first = snapshot(store, lean=True)
    run_sql(
        store,
        "INSERT INTO messages_fts (messages_fts) VALUES ('optimize');"
        "INSERT INTO compression_locks VALUES ('a', 'b', 1, 2)",
    )
    assert not snapshot(store, lean=True)["changed"]
    run_sql(store, "UPDATE sessions SET title = 'new' WHERE rowid = 1")
    assert snapshot(store, lean=True)["snapshot"] != first["snapshot"]


@pytest.mark.parametrize("damage", ["pages", "schema"])
def test_damaged_search_does_not_stop_it(store, inline, tmp_path, damage):
    if damage == "pages":
        incident.damage(store, tables=[])
    else:
        twice = "INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name = 'messages_fts'"
        run_sql(store, f"PRAGMA writable_schema = ON; {twice}")
    result = snapshot(store, lean=True)
    assert "search is damaged" in result["warnings"][0] and not result["suspect"]
    assert judge.read_rows(unpacked(result, tmp_path))["messages"] == judge.read_rows(inline.newest)["messages"]


def test_damaged_data_stops_it(store, in_process):
    destroy(store, tree(store, "messages").leaves[3:4])
    with pytest.raises(StatedbError, match="is damaged"):
        snapshot(store, lean=True)
    assert not list(snapshots_of(store.parent).glob("*"))


@pytest.mark.slow
def test_a_recovery_fills_its_holes_from_it(any_store, either):
    snapshot(any_store, lean=True)
    destroy(any_store, tree(any_store, "messages").leaves[-3:] + tree(any_store, "sessions").pages)
    output, report = salvage(any_store, found=candidates.of(store_at(any_store)))
    assert report["complete"]
    with closing(sqlite3.connect(output)) as db:
        assert list(compare.problems(either.newest, db)) == []


def test_alone_it_makes_a_store_in_the_layout_of_the_full_one(any_store):
    full = snapshot(any_store)["snapshot"]
    run_sql(any_store, "UPDATE sessions SET title = 'new' WHERE rowid = 1")
    output, report = salvage(Path(snapshot(any_store, lean=True)["snapshot"]), found=[full])
    assert report["complete"] and query(output, SEARCH) == query(any_store, SEARCH)
    assert judge.read_rows(output)["sessions"] == judge.read_rows(any_store)["sessions"]


def test_a_recovery_spares_the_snapshots_that_a_later_one_stands_for(store):
    folder = snapshots_of(store.parent)
    ages = {"full-old": 50, "full-furthest": 40, "full-new": 9, "lean-old": 8, "lean-new": 3, "lean-spoiled": 2}
    for name, hours in ages.items():
        plant(folder, name, hours=hours, store=store, highest_message_id=9 if "furthest" in name else 5)
    plant(folder, "lean-suspect", hours=1, store=store, suspect="wiped")
    (folder / "lean-spoiled.gz").write_bytes(b"x" * 100)
    (folder / "theirs.gz").write_bytes(b"theirs")
    found = candidates.of(store_at(store))
    spare = {path for path, origin in candidates.origins(store_at(store), found).items() if origin["is_spare"]}
    assert {Path(path).stem for path in spare} == {"full-old", "lean-old", "lean-spoiled"}
    found = {Path(path).stem for path in set(found) - spare}
    assert found == {"full-furthest", "full-new", "lean-new", "lean-suspect", "theirs"}
