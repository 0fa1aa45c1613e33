"""Owners and modes. The Hermes user is `nobody`, with the system's Python."""

import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import prepare
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed import incident, judge
from tests.support.users import NOBODY, SYSTEM_PYTHON, open_folder

pytestmark = pytest.mark.root


@pytest.fixture
def outside():
    with open_folder() as folder:
        yield folder


@pytest.fixture
def home(store, outside):
    home = outside / "user" / ".hermes"
    home.mkdir(parents=True)
    shutil.copy(store, home)
    (home / "config.yaml").touch()
    for path in (home.parent, home, home / "state.db"):
        os.chown(path, NOBODY.uid, NOBODY.gid)
    return home


def recover(home, *, check=False, **options):
    ((folder, account),) = discovery.find_homes(None, str(home))
    store, settings = discovery.store_at(folder, Wanted(user=account.name, python=SYSTEM_PYTHON)), Settings(**options)
    result = (prepare.predict if check else prepare.prepare)(store, settings)
    return (
        run.commit([(store, result["incident"])], settings)[0]
        if "incident" in result and result["outcome"] == "ready"
        else result
    )


def access(top):
    return {
        path: (path.lstat().st_uid, path.lstat().st_mode & 0o7777)
        for path in top.rglob("*")
        if ".statedb" not in path.parts
    }


@pytest.mark.parametrize("names", [["state.db"], ["state.db-wal", "state.db-shm"], [".", "state.db"]])
def test_what_root_has_taken_is_given_back_and_nothing_else(home, inline, names):
    for name in names:
        (home / name).touch()
        os.chown(home / name, 0, 0)
        (home / name).chmod(0o700 if name == "." else 0o640)
    before = access(home.parent)
    assert "mend owner and mode" in recover(home, check=True)["msg"] and access(home.parent) == before

    result = recover(home)

    assert (result["outcome"], result["verdict"]) == ("recovered", "not_writable"), result["summary"]
    assert sum(line.startswith("Mended: ") for line in result["summary"]) == len(names)
    expected = {
        **before,
        **{Path(os.path.normpath(home / name)): (NOBODY.uid, 0o700 if name == "." else 0o640) for name in names},
    }
    assert {path: now for path, now in access(home.parent).items() if path.suffix != ".lock"} == expected
    assert recover(home)["outcome"] == "healthy" and judge.read_rows(home / "state.db") == judge.read_rows(
        inline.newest
    )


def test_a_wrong_mode_and_damage_in_one_run(home):
    incident.damage(home / "state.db", tables=[])
    (home / "state.db").chmod(0o044)
    assert recover(home)["report"]["complete"] and recover(home)["outcome"] == "healthy"
    assert access(home)[home / "state.db"] == (NOBODY.uid, 0o644)


@pytest.mark.parametrize("link", ["store", "sidecar", "hard link", "home", "profile"])
def test_nothing_outside_the_home_changes_hands(home, store, outside, link):
    private = outside / "private"
    private.mkdir()
    secret = Path(shutil.copy(store, private))
    if link in ("store", "hard link"):
        (home / "state.db").unlink()
        (os.symlink if link == "store" else os.link)(secret, home / "state.db")
    elif link == "sidecar":
        (home / "state.db-wal").symlink_to(secret)
    elif link == "home":
        shutil.rmtree(home)
        home.symlink_to(private)
        os.lchown(home, NOBODY.uid, NOBODY.gid)
    else:
        (home / "profiles").mkdir()
        home = home / "profiles" / "work"
        home.symlink_to(private)
        os.lchown(home, NOBODY.uid, NOBODY.gid)
    before = access(outside)
    result = recover(home, named_home=str(home))
    assert result["outcome"] == "refused" and "no owner was changed" in result["msg"], result["msg"]
    assert access(outside) == before
