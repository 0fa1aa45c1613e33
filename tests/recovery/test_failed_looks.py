"""A file that cannot be looked at is not a file that is absent. A link to itself fails every look, even root's."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import databases, homes, transcripts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import holders
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.lease import Lease
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import captures, store_probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import swap
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import deleted_files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import copy_checks

from tests.support.snapshots import store_at
from tests.support.stores import run_sql


def beyond_sight(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path.name)
    return path


def test_an_incident_that_cannot_be_looked_at_may_be_unfinished(store):
    beyond_sight(store.parent / homes.INCIDENTS / "20260101-000000-x")
    assert [(each["verdict"], each["code"]) for each in Journal.unfinished(store_at(store))] == [
        ("unknown", "record_unreadable")
    ]


@pytest.mark.parametrize("name", ["state.db", "kanban.db", "kanban/boards/shed/kanban.db"])
def test_a_database_whose_backups_cannot_be_looked_at_is_unknown(store, name):
    database = store_at(store).database(name)
    if not database.has_sessions:
        Path(database.path).parent.mkdir(parents=True, exist_ok=True)
        run_sql(database.path, "CREATE TABLE tasks (title)")
    assert not history.doubts(database)
    beyond_sight(Path(database.snapshots))
    assert [(each["verdict"], each["code"]) for each in history.doubts(database)] == [("unknown", "record_unreadable")]


def test_an_empty_file_beside_a_wal_that_cannot_be_looked_at_is_not_wiped(store):
    store.write_bytes(b"")
    beyond_sight(store.with_name("state.db-wal"))
    assert [each["verdict"] for each in probe.examine(str(store), probe.QUICK)["findings"]] == ["unknown"]


def test_a_scan_that_cannot_tell_the_stores_files_does_not_say_that_nobody_holds_them(store, monkeypatch):
    def stat(path, real=os.stat, **options):
        if str(path).endswith("db-shm"):
            raise OSError(errno.EIO, os.strerror(errno.EIO), path)
        return real(path, **options)

    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(OSError, match="db-shm"):
        holders.scan(str(store))


def test_no_swap_while_the_new_store_may_have_a_wal(store):
    new, inode = shutil.copy(store, store.with_name("new.db")), store.stat().st_ino
    beyond_sight(store.with_name("new.db-wal"))
    with Lease(str(store)) as lease, pytest.raises(OSError, match="db-wal"):
        swap.swap(str(store), lease, str(new), str(store.with_name("aside")))
    assert store.stat().st_ino == inode


def test_a_capture_that_cannot_be_listed_whole_is_no_repeat(tmp_path):
    for incident in ("one", "two"):
        (tmp_path / incident / "capture").mkdir(parents=True)
        (tmp_path / incident / "capture" / "state.db").write_text("the same")
    capture = tmp_path / "two" / "capture"
    others = [str(each) for each in capture.parent.parent.glob("*/capture") if each != capture]
    assert captures.is_repeated(str(capture), "state.db", others)
    beyond_sight(capture / "held-wal-1")
    assert not captures.is_repeated(str(capture), "state.db", others)


def test_a_known_database_that_cannot_be_looked_at_has_not_gone(tmp_path):
    path = beyond_sight(tmp_path / "notes.db")
    assert databases.find(str(tmp_path), ["notes.db", "deleted.db"], []) == ["notes.db"]
    assert [each["verdict"] for each in copy_checks.check_database(str(path), probe.QUICK, 0)] == ["unknown"]


def test_turns_and_profiles_that_cannot_be_listed_are_not_none(store):
    for name in ("sessions", "profiles"):
        beyond_sight(store.parent / name)
    assert transcripts.count_lines(str(store.parent))["unlisted_folders"] == 1
    limits = store_probe.examine_named(store_at(store), probe.QUICK)["not_checked"]
    assert f"The profiles in {os.path.join(store.parent, 'profiles')} cannot be listed" in limits


def test_saved_deleted_files_that_cannot_be_listed_are_not_absent(tmp_path, monkeypatch):
    def fail(folder):
        raise OSError(errno.EIO, "Input/output error", folder)

    (tmp_path / "held-wal-1").mkdir()
    (tmp_path / "held-wal-1" / "state.db").touch()
    assert deleted_files.beside(str(tmp_path / "state.db")) == [str(tmp_path / "held-wal-1" / "state.db")]
    monkeypatch.setattr(os, "listdir", fail)
    with pytest.raises(OSError, match="Input/output"):
        deleted_files.beside(str(tmp_path / "state.db"))
