"""What earlier releases kept in the home leaves it, and an incident does not stay there. See also tests/crash."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import moving
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk, locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import END, PREPARED, Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import backup_place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy.changes import HostChanges

from testbed.host_state import incidents_of, kept_for, snapshots_of
from tests.support.snapshots import into_the_home, names, plant, store_at
from tests.support.stores import column
from tests.support.watchdog import Watchdog


@pytest.fixture
def across(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        (tmp_path / ".statedb").symlink_to(elsewhere)
        yield


@pytest.fixture(params=["one mount", "two mounts"])
def mounts(request):
    if request.param == "two mounts":
        request.getfixturevalue("across")


@pytest.fixture
def old(store):
    folder = store.parent / "state-db-snapshots"
    plant(folder, "old", hours=9, store=store)
    for name in ("increments", "offsite"):
        (folder / name).mkdir()
    return folder


def listed(store):
    return sorted(Path(each["snapshot"]).stem for each in points(store_at(store)).manifests)


def test_the_folder_moves_whole_with_other_peoples_files_and_their_times(mounts, store, old):
    (old / "theirs.gz").write_text("theirs")
    os.utime(old / "theirs.gz", (5, 5))
    moving.make_ready(store_at(store))
    new = snapshots_of(store.parent)
    assert os.listdir(store.parent) == ["state.db"] and listed(store) == ["old"]
    assert (new / "theirs.gz").stat().st_mtime == 5 and (new / "offsite").is_dir()


def test_a_folder_that_comes_back_is_dropped_or_kept_apart_but_never_merged(mounts, store, old, tmp_path):
    copy, new = shutil.copytree(old, tmp_path / "copy"), snapshots_of(store.parent)
    for is_newer in (False, False, True, True):
        if not old.exists():
            shutil.copytree(copy, old)
        if is_newer:
            (old / "old.gz").write_text("another")
        moving.make_ready(store_at(store))
        assert not old.exists() and [each.name for each in new.glob("moved-*")] == ["moved-1"] * is_newer
    assert listed(store) == ["old", "old"] and not (new / "moved-1" / "offsite").exists()
    assert (new / "old.gz").read_bytes() == (copy / "old.gz").read_bytes()


@pytest.mark.parametrize("held", ["", "increments", "offsite"])
def test_a_folder_in_use_stays_and_is_still_read(store, old, held, monkeypatch):
    monkeypatch.setattr(moving, "_PATIENCE", 0)
    with locks.on_folder(str(old / held)):
        moving.make_ready(store_at(store))
    assert names(old) == listed(store) == ["old"] and snapshots_of(store.parent).is_dir()


def test_without_room_it_stays_and_is_still_read(across, store, old):
    with disk.keeping_free(1 << 60):
        (problem,) = moving.move_out(store_at(store))
    assert "Too little disk" in problem and names(old) == listed(store) == ["old"]


def test_a_folder_that_only_another_job_writes_to_is_left_to_it(store):
    theirs = store.parent / "state-db-snapshots"
    theirs.mkdir()
    (theirs / "state.db-20260101.gz").touch()
    moving.make_ready(store_at(store))
    assert names(theirs) == ["state.db-20260101"]


def test_a_link_to_another_disk_stays_one(store, old, tmp_path):
    old.rename(tmp_path / "disk")
    old.symlink_to("../disk")
    moving.make_ready(store_at(store))
    assert snapshots_of(store.parent).resolve() == tmp_path / "disk" and not old.is_symlink()


def test_nothing_moves_under_an_incident_that_has_not_ended(store, old):
    Journal.begin(store_at(store), verdict="damaged").step(PREPARED)
    into_the_home(store.parent)
    moving.make_ready(store_at(store))
    (journal,) = Journal.all(store_at(store))
    assert old.exists() and Path(journal.folder).is_relative_to(store.parent)
    journal.step(END, message=f"See {journal.path('failed')}.")
    moving.make_ready(store_at(store))
    (moved,) = Journal.all(store_at(store))
    assert os.listdir(store.parent) == ["state.db"] and moved.data["message"] == f"See {moved.path('failed')}."


def test_the_rollout_moves_once_and_not_in_check_mode(store, old, receiver):
    config = Watchdog(store.parent, receiver).loaded
    for dry_run, count in ((True, 2), (False, 2), (False, 0)):
        changes = HostChanges(dry_run)
        backup_place.apply(store_at(store), config, changes)
        assert (len(changes.made), changes.warnings, old.exists()) == (count, [], dry_run)
        assert kept_for(store.parent).exists() != dry_run


@pytest.mark.slow
def test_an_incident_ends_outside_the_home_and_can_be_rolled_back(mounts, host):
    before = column(host.store, "SELECT content FROM messages")
    assert not Journal.has_installed(store_at(host.store))
    for operation in ("reset", "rollback"):
        result = host.recover(operation=operation, confirm=["one"], accept_loss=-1)
        assert Path(result["kept"]["Old files"]).is_relative_to(incidents_of(host.home))
        assert Journal.has_installed(store_at(host.store)) and not list(host.home.glob("*state-db*"))
        into_the_home(host.home)
    assert column(host.store, "SELECT content FROM messages") == before
    os.replace(shutil.copy(host.store, host.outside), host.store)
    assert not Journal.has_installed(store_at(host.store))


@pytest.mark.slow
def test_a_recovery_needs_no_place_outside_the_home(host, tmp_path):
    (tmp_path / ".statedb").symlink_to("a-disk-that-is-not-mounted/statedb")
    host.damage_unseen()
    result = host.recover()
    assert result["outcome"] == "recovered" and Path(result["folder"]).parent == host.home / "state-db-incidents"
