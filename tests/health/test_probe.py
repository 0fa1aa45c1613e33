"""Verdicts on damaged pages are tested for every kind of damage, with the salvage."""

import os
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.history import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import environment, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture, disk
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import wal

from testbed import external_layout, incident
from testbed.hermes import fill, hermes_python
from tests.support.holders import holding
from tests.support.stores import destroy, digests, run_sql, tree
from tests.support.users import SYSTEM_PYTHON, home_of_nobody


def probed(path, depth="full", python=None):
    store = discovery.store_at(str(path), Wanted(python=python or str(hermes_python())))
    return probe.probe(store, depth, history(store))


def checks(result):
    return {(each["verdict"], each["check"]) for each in result["findings"]}


@pytest.mark.parametrize("depth", probe.DEPTHS)
def test_a_healthy_store_is_left_as_it_was(either, tmp_path, depth):
    store = shutil.copy(either.newest, tmp_path / "state.db")
    before = digests(tmp_path)
    result = probed(store, depth)
    assert (result["verdict"], result["findings"], result["journal_mode"]) == ("healthy", [], "wal")
    assert (result["owner"], result["mode"], result["size"]) == (store.owner(), "0644", store.stat().st_size)
    assert result["takes_writes"] is (True if depth == "full" else None)
    assert bool([limit for limit in result["not_checked"] if "Quick" in limit]) == (depth == "quick")
    assert digests(tmp_path) == before


def test_each_damaged_page_is_named_with_its_table(store):
    victims = {name: tree(store, name).leaves[1] for name in ("messages", "idx_messages_session", "messages_fts_data")}
    destroy(store, victims.values())
    found = {
        each["table"]: (each["verdict"], each["pages"])
        for each in probed(store)["findings"]
        if each["check"] == "pages"
    }
    assert found == {name: ("search_damaged" if "fts" in name else "damaged", [page]) for name, page in victims.items()}


def test_quick_depth_sees_a_lost_root_that_a_count_would_not(store):
    incident.damage(store)
    assert {each["table"] for each in probed(store, "quick")["findings"]} >= {"sessions", "gateway_routing"}


@pytest.mark.parametrize("depth", probe.DEPTHS)
def test_the_stale_search_marker(store, depth):
    external_layout.mark_stale(store)
    result = probed(store, depth)
    assert result["verdict"] == "search_damaged" and ("search_damaged", "search_markers") in checks(result)


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        ("DELETE FROM sessions WHERE rowid = 1", ("damaged", "foreign_keys")),
        (
            "UPDATE messages_fts_trigram_data SET block = zeroblob(length(block)) WHERE id > 10",
            ("search_damaged", "search"),
        ),
        ("CREATE TRIGGER broken AFTER INSERT ON messages BEGIN INSERT INTO gone VALUES (1); END", ("damaged", "write")),
        ("DROP TABLE messages", ("wiped", "schema")),
    ],
)
def test_faults_that_leave_every_page_sound(store, script, finding):
    run_sql(store, script)
    result = probed(store)
    assert finding in checks(result) and result["verdict"] == finding[0]


def test_an_altered_message_is_found_through_its_copies(store):
    page, start, end = tree(store, "messages").rows[1][0]
    with open(store, "r+b") as file:
        file.seek((page - 1) * 4096 + start)
        cell = file.read(end - start)
        file.seek(-len(cell) + cell.index(b"user") + 6, os.SEEK_CUR)
        file.write(b"#")
    assert checks(probed(store)) == {("damaged", "rows")}


def test_all_findings_are_given_and_the_worst_is_the_verdict(store):
    incident.damage(store, tables=["gateway_routing"])
    with holding(store):
        store.with_name("state.db-wal").unlink()
        result = probed(store)
    verdicts = [each["verdict"] for each in result["findings"]]
    assert list(dict.fromkeys(verdicts)) == ["damaged", "stale_handles", "search_damaged"]
    assert result["verdict"] == "damaged" and not store.with_name("state.db-wal").exists()


def test_an_empty_file_keeps_its_wal(store):
    store.write_bytes(b"")
    store.with_name("state.db-wal").write_bytes(b"")
    before = digests(store.parent)
    assert probed(store)["verdict"] == "wiped" and digests(store.parent) == before
    store.unlink()
    assert probed(store)["verdict"] == "wiped"


def test_a_store_that_started_again_is_wiped_and_a_pruned_one_is_not(store):
    take.snapshot(discovery.store_at(str(store)))
    run_sql(store, "DELETE FROM messages")
    assert probed(store)["verdict"] == "healthy"
    store.unlink()
    fill(store.parent, sessions=2, messages=10)
    assert checks(probed(store, "quick")) == {("wiped", "history")}


@pytest.mark.root
@pytest.mark.parametrize("name", ["state.db", "state.db-wal"])
def test_a_file_that_the_hermes_user_cannot_write(store, name):
    with home_of_nobody(store) as theirs:
        assert probed(theirs, python=SYSTEM_PYTHON)["verdict"] == "healthy"
        theirs.with_name(name).touch()
        os.chown(theirs.with_name(name), 0, 0)
        result = probed(theirs, python=SYSTEM_PYTHON)
    assert (result["verdict"], result["user"]) == ("not_writable", "nobody")
    assert f"{name} (owner root" in result["findings"][0]["message"]
    assert "Hermes' interpreter was not found" in " ".join(result["not_checked"])


def test_a_busy_store_is_unknown_and_not_damaged(store, monkeypatch):
    run_sql(store, "PRAGMA journal_mode = DELETE")
    monkeypatch.setattr(capture, "_PATIENCE", 0.2)
    with holding(store, "import sqlite3; db = sqlite3.connect(path); db.execute('BEGIN EXCLUSIVE')"):
        assert checks(probe.examine(str(store), "full")) == {("unknown", "read")}


def test_without_room_for_a_copy_the_quick_checks_still_run(store, monkeypatch):
    monkeypatch.setattr(disk, "reserve", lambda: 1 << 60)
    result = probe.examine(str(store), "full")
    assert checks(result) == {("unknown", "space")} and "low_disk" in [each["check"] for each in result["advisories"]]
    incident.damage(store)
    assert ("damaged", "pages") in checks(probe.examine(str(store), "full"))


@pytest.mark.parametrize(
    ("version", "affected"),
    [
        ((3, 40, 1), True),
        ((3, 44, 5), True),
        ((3, 44, 6), False),
        ((3, 45, 0), True),
        ((3, 50, 7), False),
        ((3, 51, 2), True),
        ((3, 51, 3), False),
    ],
)
def test_versions_with_the_wal_reset_bug(version, affected):
    assert environment.has_wal_reset_bug(version) == affected


@pytest.mark.parametrize(("mended", "found"), [(True, set()), (False, {("damaged", "wal")})])
def test_a_writer_that_overtakes_a_quick_probe_is_no_damage(store, inline, monkeypatch, mended, found):
    shutil.copy(inline.unmerged, store)
    whole = inline.unmerged.with_name("unmerged.db-wal").read_bytes()
    log, read = store.with_name("state.db-wal"), wal.read
    log.write_bytes(whole[:100_000] + b"x" * 500 + whole[100_500:])

    def read_then_write(*arguments):
        seen = read(*arguments)
        if mended:
            log.write_bytes(whole)
        return seen

    monkeypatch.setattr(wal, "read", read_then_write)
    assert checks(probe.examine(str(store), "quick")) == found


def test_a_wiped_store_stays_wiped_when_its_ids_have_caught_up(store):
    take.snapshot(discovery.store_at(str(store)))
    run_sql(store, "UPDATE messages SET timestamp = unixepoch() + 60, content = 'a new message ' || id")
    assert checks(probed(store, "quick")) == {("wiped", "history")}
