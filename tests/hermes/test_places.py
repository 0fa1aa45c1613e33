"""Where the backups lie, whose they are, and what is left when the home is deleted."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import moving
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, identity, places
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted, make
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, files, mounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.process import worker

from testbed.hermes import hermes_python
from testbed.host_state import kept_for, snapshots_of
from tests.support.host import Host
from tests.support.snapshots import plant, snapshot
from tests.support.stores import column
from tests.support.watchdog import Watchdog

NOBODY, DAEMON = accounts.by_name("nobody"), accounts.by_name("daemon")


def at(folder, account=None, **wanted):
    return make(str(folder), account or accounts.current(), Wanted(**wanted))


def backed_up(folder, name="one", **wanted):
    folder.mkdir(parents=True, exist_ok=True)
    store = at(folder, **wanted)
    moving.make_ready(store)
    plant(Path(store.snapshots), name, hours=1, store=store.path)
    return folder


def backups(folder, **wanted):
    return [Path(each["snapshot"]).stem for each in points(at(folder, **wanted)).manifests]


@pytest.fixture(params=[False, True], ids=["by default", "with snapshot_dir"])
def wanted(request, tmp_path):
    return {"snapshot_dir": str(tmp_path / "named")} if request.param else {}


@pytest.fixture
def open_to_all(monkeypatch):
    """A folder that other users can enter, and a stand-in for /var/lib/statedb."""
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        monkeypatch.setattr(places, "ON_THE_HOST", f"{top}/var-lib-statedb")
        yield Path(top)


def home_of(account, path):
    path.mkdir(parents=True)
    os.chown(path, account.uid, account.gid)
    return path


def test_the_place_is_private_and_beside_the_home_and_a_look_makes_nothing(tmp_path):
    home = tmp_path / ".hermes"
    home.mkdir()
    store = at(home)
    assert store.snapshot_folders == [str(snapshots_of(home)), str(home / "state-db-snapshots")]
    assert os.listdir(tmp_path) == [".hermes"]
    moving.make_ready(store)
    made = [tmp_path / ".statedb", *(each for each in (tmp_path / ".statedb").rglob("*") if each.is_dir())]
    assert {stat.S_IMODE(each.stat().st_mode) for each in made} == {0o700} and not os.listdir(home)


def test_a_home_inside_another_keeps_nothing_in_that_one(tmp_path):
    backed_up(tmp_path / ".hermes" / "inner")
    assert backups(tmp_path / ".hermes" / "inner") == ["one"] and not list((tmp_path / ".hermes").rglob("*.gz"))


def test_a_worker_never_gets_a_folder_of_the_system_for_one_that_is_missing():
    assert list(worker._paths(["/var/lib/no-such-folder/a/b", "/var/no-such-folder", "/no-such-folder"])) == []


def test_a_home_that_moves_with_its_place_keeps_its_backups(tmp_path):
    backed_up(backed_up(tmp_path / "old" / ".hermes") / "profiles" / "guest", "guests")
    home = (tmp_path / "old").rename(tmp_path / "new") / ".hermes"
    (tmp_path / "old" / ".hermes").mkdir(parents=True)
    assert backups(home) == ["one"] and backups(home / "profiles" / "guest") == ["guests"]


@pytest.mark.root
def test_users_with_homes_in_one_folder_do_not_share_a_place(open_to_all):
    open_to_all.chmod(0o1777)
    stores = [at(home_of(each, open_to_all / each.name), each) for each in (NOBODY, DAEMON, accounts.current())]
    for store in stores:
        moving.make_ready(store)
    holders = [Path(store.location.top).parent for store in stores]
    assert [each.stat().st_uid for each in holders] == [NOBODY.uid, DAEMON.uid, 0]


@pytest.mark.root
def test_root_makes_the_place_where_the_user_cannot_and_it_follows_the_homes_owner(open_to_all):
    home = home_of(NOBODY, open_to_all / "srv" / "hermes")
    moving.make_ready(at(home, NOBODY))
    folder = Path(at(home, NOBODY).snapshots)
    assert folder.is_relative_to(places.ON_THE_HOST) and folder.stat().st_uid == NOBODY.uid
    os.chown(home.parent, NOBODY.uid, NOBODY.gid)
    assert at(home, NOBODY).snapshots == str(folder)

    os.chown(home, DAEMON.uid, DAEMON.gid)
    moving.make_ready(at(home, DAEMON))
    assert DAEMON.may_write(str(folder)) and not NOBODY.may_write(str(folder))

    home.rmdir()
    os.chown(home.parent, 0, 0)
    home.parent.chmod(0o700)
    ((_, account),) = discovery.find_homes(None, str(home))
    with account.acting():
        assert account.uid == DAEMON.uid and not files.exists(str(home))
    places.make_home(str(home), account)
    assert account.may_write(str(home))
    assert (home.stat().st_uid, stat.S_IMODE(home.stat().st_mode)) == (DAEMON.uid, 0o700)


def test_they_stay_in_a_home_that_lasts_longer_than_all_around_it(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "is_passing", lambda path: path != str(tmp_path))
    assert at(tmp_path).snapshot_folders == [str(tmp_path / "state-db-snapshots")]
    monkeypatch.undo()
    assert mounts.is_passing("/dev/shm")


def test_a_renamed_profile_keeps_its_backups_when_another_takes_its_name(tmp_path, wanted):
    guest = backed_up(tmp_path / "home" / "profiles" / "guest", **wanted)
    visitor = guest.rename(guest.with_name("visitor"))
    backed_up(guest, "new", **wanted)
    assert (backups(visitor, **wanted), backups(guest, **wanted)) == (["one"], ["new"])
    backed_up(visitor, "two", **wanted)
    assert backups(visitor.rename(visitor.with_name("third")), **wanted) == ["one", "two"]


def test_a_clone_inherits_nothing_even_under_the_originals_old_name(tmp_path, wanted):
    guest = backed_up(tmp_path / "home" / "profiles" / "guest", **wanted)
    assert backups(shutil.copytree(guest, guest.with_name("kids")), **wanted) == []
    visitor = guest.rename(guest.with_name("visitor"))
    assert backups(shutil.copytree(visitor, guest), **wanted) == [] and backups(visitor, **wanted) == ["one"]


def test_a_profile_that_is_put_back_from_a_copy_keeps_its_backups(tmp_path):
    guest = backed_up(tmp_path / "home" / "profiles" / "guest")
    copy = shutil.copytree(guest, tmp_path / "copy")
    shutil.rmtree(guest)
    assert backups(copy.rename(guest)) == ["one"]


def test_a_profile_that_is_deleted_and_made_again_begins_anew(tmp_path, wanted):
    guest = backed_up(tmp_path / "home" / "profiles" / "guest", **wanted)
    shutil.rmtree(guest)
    assert backups(backed_up(guest, "new", **wanted), **wanted) == ["new"]


def test_a_lost_marker_does_not_cost_the_backups(tmp_path):
    guest = backed_up(tmp_path / "home" / "profiles" / "guest")
    (guest / identity.MARKER).write_text("{")
    assert backups(guest) == ["one"]
    (guest / identity.MARKER).unlink()
    has_generation = files.lasting_identity(str(guest))[1] is not None
    assert backups(guest) == ["one"] * has_generation


def test_only_the_profiles_that_went_with_the_home_are_missed(tmp_path, wanted):
    home = tmp_path / "home"
    guest, old = (backed_up(home / "profiles" / name, **wanted) for name in ("guest", "old"))
    shutil.rmtree(old)
    backed_up(home, **wanted)
    shutil.rmtree(home)
    assert list(places.profiles(str(home), accounts.current())) == ["default", "guest"]
    with pytest.raises(StatedbError, match="is no folder"):
        discovery.store_at(str(old.with_name("never") / "state.db"))
    backed_up(old, "new", **wanted)
    guest.mkdir()
    assert (backups(guest, **wanted), backups(old, **wanted)) == (["one"], ["new"])


@pytest.mark.slow
def test_the_jobs_follow_a_rename_and_say_where_a_deleted_profiles_backups_stay(chats, receiver):
    guest = chats.parent / "profiles" / "guest"
    guest.mkdir(parents=True)
    shutil.copy(chats, guest)
    jobs = Watchdog(chats.parent, receiver)
    assert jobs.run("watch", "snapshot") == []
    visitor = guest.rename(guest.with_name("visitor"))
    guest.mkdir()
    assert jobs.run("watch") == [] and jobs.job("snapshot", "visitor") and not jobs.job("snapshot", "guest")
    shutil.rmtree(visitor)
    visitor.mkdir()
    (notice,) = jobs.run("watch")
    assert notice["headline"] == "the profile is gone" and str(kept_for(guest)) in notice["text"]
    assert str(kept_for(guest)) in " ".join(Host(chats.parent).prepare(operation="compact")["summary"])


@pytest.mark.slow
def test_a_deleted_home_is_wiped_until_a_person_brings_it_back(chats, receiver, capsys):
    home, guest = chats.parent, chats.parent / "profiles" / "guest"
    guest.mkdir(parents=True)
    stores = [chats, shutil.copy(chats, guest / "state.db")]
    before = column(chats, "SELECT content FROM messages")
    jobs = Watchdog(home, receiver, heal="lossless")
    jobs.run("watch", "snapshot")
    shutil.rmtree(home)

    assert {each["profile"] for each in jobs.run() if "wiped" in each["headline"]} == {"default", "guest"}
    named = [str(home), "--all-profiles", "--hermes-python", str(hermes_python())]
    heal = ["heal", *named, "--accept-loss", "true"]  # nothing shows what was written after the last backup
    assert main.main(["probe", *named]) and capsys.readouterr().out.count("wiped: /") == 2
    assert main.main([*heal, "--check"]) == 0 and not home.exists()

    assert main.main(heal) == 0
    assert [column(each, "SELECT content FROM messages") for each in stores] == [before] * 2
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


@pytest.mark.slow
def test_what_a_running_hermes_holds_of_a_deleted_home_comes_back_too(host):
    snapshot(host.store)
    host.start()
    shutil.rmtree(host.home)
    host.wait_for_commits()
    assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    host.assert_no_commit_lost()
