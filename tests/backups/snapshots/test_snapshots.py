import hashlib
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.snapshots import manifests
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover

from testbed import compare, incident, judge
from testbed.hermes import fill
from testbed.host_state import snapshots_of
from tests.support.snapshots import backdate, snapshot, taken, unpacked
from tests.support.stores import digests, run_sql


def test_gunzip_gives_the_store_and_the_manifest_describes_it(store, tmp_path):
    result = snapshot(store)
    path = Path(result["snapshot"])
    manifest = json.loads(Path(f"{path}.manifest.json").read_text())
    assert unpacked(result, tmp_path).read_bytes() == store.read_bytes()
    assert (manifest["format"], manifest["sha256"]) == (1, hashlib.sha256(path.read_bytes()).hexdigest())
    assert manifest["counts"] == {name: len(judge.read_rows(store)[name]) for name in ("sessions", "messages")}
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
    assert len(list(path.parent.iterdir())) == 2


@pytest.mark.slow
def test_nothing_is_overwritten_and_a_spoiled_snapshot_is_taken_again(store, in_process):
    first = snapshot(store)
    assert not snapshot(store)["changed"]
    Path(first["snapshot"]).write_bytes(b"spoiled")
    second = snapshot(store)
    assert second["changed"] and Path(first["snapshot"]).read_bytes() == b"spoiled"
    run_sql(store, "UPDATE sessions SET title = 'new' WHERE rowid = 1")
    assert len({first["snapshot"], second["snapshot"], snapshot(store)["snapshot"]}) == 3


def test_a_damaged_store_publishes_nothing(store):
    folder = Path(snapshot(store)["snapshot"]).parent
    before = digests(folder)
    incident.damage(store)
    with pytest.raises(
        StatedbError, match=r"is damaged: sessions has 1 damaged page.*Run hermes_ops\.statedb\.recover"
    ):
        snapshot(store)
    assert digests(folder) == before


@pytest.mark.slow
def test_damaged_search_does_not_stop_the_snapshot(store, inline, tmp_path):
    incident.damage(store, tables=[])
    result = snapshot(store)
    assert result["search"] == "rebuilt" and "search is damaged" in result["warnings"][0]
    with closing(sqlite3.connect(unpacked(result, tmp_path))) as db:
        assert list(compare.problems(inline.newest, db)) == []


def test_another_jobs_file_keeps_its_name(store, in_process):
    theirs = snapshots_of(store.parent) / time.strftime("state.db-%Y%m%d.gz", time.gmtime())
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(b"theirs")
    assert snapshot(store)["snapshot"] != str(theirs)
    assert theirs.read_bytes() == b"theirs" and not Path(f"{theirs}.manifest.json").exists()


def test_an_unchanged_store_gets_a_snapshot_on_a_new_day(store, in_process):
    backdate(snapshot(store)["snapshot"], days=1)
    assert snapshot(store)["changed"]


def test_search_that_cannot_be_rebuilt_is_left_out(store, inline, tmp_path, monkeypatch):
    incident.damage(store, tables=[])
    monkeypatch.setattr(recover, "build", lambda *_: {"verified": False})
    result = taken(store, tmp_path / "snapshots")
    assert result["search"] == "none" and "left out of the snapshot" in result["warnings"][0]
    assert judge.read_rows(unpacked(result, tmp_path))["messages"] == judge.read_rows(inline.newest)["messages"]


def test_a_snapshot_of_a_wiped_store_is_taken_and_marked(store, in_process):
    snapshot(store)
    store.unlink()
    fill(store.parent, sessions=2, messages=10)
    result = snapshot(store)
    assert "ids have fallen to 10" in result["suspect"] and result["counts"]["messages"] == 10
    assert not snapshot(store)["changed"]


@pytest.mark.parametrize("kind", ["full", "lean"])
def test_two_jobs_that_publish_in_the_same_second_each_get_a_name(store, tmp_path, monkeypatch, kind):
    """The snapshot job and the increment job start together on a host that has no snapshot yet."""
    manifest, dest = taken(store, tmp_path / "first", kind), tmp_path / "snapshots"
    dest.mkdir()
    link = files.publish
    monkeypatch.setattr(files, "publish", lambda *paths: link(*paths) or time.sleep(0.1))

    def publish(number):
        packed = tmp_path / f"packed-{number}"
        packed.write_text(str(number))
        return take.publish(str(packed), str(dest), {**manifest, "size": 1, "sha256": files.sha256(str(packed))})

    with ThreadPoolExecutor() as pool:
        names = set(pool.map(publish, range(2)))
    assert len(names) == 2
    assert {each["snapshot"] for each in manifests.in_folder(str(dest), None)[0] if manifests.is_intact(each)} == names
