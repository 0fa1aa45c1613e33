"""What is sent comes back, and nothing that is there is overwritten."""

import os
import re
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import folding
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import install, steps

from testbed.hermes import fill
from testbed.host_state import snapshots_of
from tests.support.conversations import begin_anew, delete, hold, leaves_with, said, save
from tests.support.increments import increment, rows
from tests.support.offsite import Offsite, files_in, make_database, put
from tests.support.snapshots import into_the_home
from tests.support.stores import column, destroy, digests, run_sql

pytestmark = pytest.mark.root

KEPT = (
    *(".env", "config.yaml", "auth.json", "memories/MEMORY.md", "cron/jobs.json", "cache/images/a.png"),
    *("skills/tools/backups/SKILL.md", "skills/mine/.git/HEAD", "bin/mine", "profiles/work/.env"),
    *("notes/a b", "notes/[a]*.db", "notes/$HOME", "notes/caf\udce9", "notes/two\nlines", "notes/state.db.md"),
)
LEFT_OUT = (
    *("hermes-agent/run.py", "profiles/work/backups/a.zip", "cache/web/page", "gateway.pid", "bin/uv"),
    *("skills/a/node_modules/b.js", "skills/a/__pycache__/c.pyc", "skills/env/pyvenv.cfg", "skills/env/bin/python"),
    *("logs/agent.log", "profiles/work/logs/agent.log", "notes/big $X [1].iso ", "private/key", "gateway_state.json"),
)


def test_the_whole_home_comes_back(offsite, chats):
    home, work = offsite.home, offsite.home / "profiles" / "work" / "state.db"
    put(home, {name: f"the text of {name!a}" for name in (*KEPT, *LEFT_OUT)})
    (home / ".env").chmod(0o600)
    os.chown(home / ".env", 1234, 1234)
    (home / "SOUL.md").symlink_to("/somewhere/else")
    chats.chmod(0o640)
    shutil.copy(chats, work)
    delete(work, "old-1*")
    hold(chats, "new")
    others = ("kanban.db", "profiles/work/plugins/a [1] $x.sqlite")
    with make_database(home / others[0], 50), make_database(home / others[1], 7):
        sent = offsite.back_up("logs/", "*.iso?", f"{home}/private")
        listed = offsite.restic("ls", "latest", f"--path={home}").stdout
    lost = offsite.lose_the_home()

    told = offsite.rebuild()

    assert "/config.yaml" in listed and "kanban.db" not in listed and "\n/state" not in listed
    markers = ("profiles/.statedb-home.json", "profiles/work/.statedb-profile.json")
    wanted, back = files_in(lost), files_in(home)
    assert sorted(back) == sorted((*KEPT, *others, "SOUL.md", *markers))
    assert [name for name in back if back[name] != wanted[name] and name not in others] == []
    assert [column(home / name, "SELECT count(*) FROM cards") for name in others] == [[50], [7]]
    assert (rows(chats), rows(work)) == (rows(lost / "state.db"), rows(lost / "profiles/work/state.db"))
    assert (home / ".env").stat().st_uid == 0 and chats.stat().st_mode & 0o777 == 0o640
    assert column(chats, "SELECT count(*) FROM messages_fts WHERE messages_fts MATCH 'ladder'") == [410]
    assert all("SOUL.md" in each for each in (told, str(sent["left_out"])))
    assert "hermes gateway install" in told

    before = digests(home)
    assert re.search(r"rebuilt from .* already, at 20.* UTC", offsite.rebuild()) and digests(home) == before


def test_a_rebuild_says_if_its_hermes_is_older_than_the_store(offsite, chats):
    run_sql(chats, "UPDATE schema_version SET version = 99")
    offsite.back_up()
    offsite.lose_the_home()
    assert "WARNING: A newer Hermes has migrated this store to layout 99" in offsite.rebuild()
    assert column(chats, "SELECT version FROM schema_version") == [99]


def test_increments_of_a_full_snapshot_fit_what_is_sent(either, empty_repository, tmp_path):
    """That is the snapshot without its search, and must still have the rows that describe the search."""
    (tmp_path / "home").mkdir()
    store, offsite = shutil.copy(either.newest, tmp_path / "home" / "state.db"), Offsite(tmp_path / "home")
    run_sql(store, "INSERT INTO state_meta VALUES ('fts_rebuild_progress', '1')")
    save(store)
    increment(store)
    run_sql(store, "DELETE FROM state_meta WHERE key = 'fts_rebuild_progress'")
    hold(store, "new")
    offsite.back_up()
    lost = offsite.lose_the_home()

    offsite.rebuild()

    assert rows(store) == rows(lost / "state.db")


def test_an_earlier_minute_comes_back_also_after_its_increments_were_folded(offsite, chats, monkeypatch):
    put(offsite.home, {"config.yaml": "first"})
    offsite.back_up()
    hold(chats, "second")
    wanted, then = said(chats), increment(chats)["certain_until"]
    monkeypatch.setattr(folding, "_due", lambda singles: [singles] if len(singles) > 1 else [])
    put(offsite.home, {"config.yaml": "last"})
    delete(chats, "old-1")
    offsite.back_up()
    offsite.lose_the_home()

    assert offsite.plan(at="2020-01-01")["code"] == "no_copy"
    assert offsite.plan(at="tuesday")["code"] == "bad_setting"
    offsite.rebuild(at=dates.exactly(then))

    assert said(chats) == wanted and (offsite.home / "config.yaml").read_text() == "first"


def test_a_new_install_is_set_aside_and_conversations_are_refused(offsite, chats):
    home = offsite.home
    put(home, {"config.yaml": "mine", "bin/mine": "mine", "skills/a": "a file"})
    offsite.back_up()
    into_the_home(home)
    before = digests(home)
    assert offsite.plan()["code"] == "home_in_use"
    chats.rename(home / "away")
    assert "has snapshots with conversations" in offsite.plan()["problem"]
    (home / "away").rename(chats)
    assert digests(home) == before

    lost = offsite.lose_the_home()
    put(home, {"state.db": "what may have been a store"})
    assert "may have conversations" in offsite.plan()["problem"]
    chats.unlink()
    fill(home, sessions=0, messages=0)
    put(home, {"config.yaml": "new", "bin/uv": "new", "skills/a/b": "in a folder", "state.db-shm": "new"})
    offsite.rebuild(upto=steps.FETCH)
    hold(chats, "meanwhile")
    started = []
    with pytest.raises(StatedbError, match="has conversations"):
        install.move_in(offsite.store(), lambda: lambda: started.append(True))
    assert started
    delete(chats, "*")

    told = offsite.rebuild()

    (aside,) = home.glob("state-db-rebuild/set-aside-*")
    assert str(aside) in told and said(chats) == said(lost / "state.db")
    assert [(home / name).read_text() for name in ("config.yaml", "bin/uv", "skills/a")] == ["mine", "new", "a file"]
    assert (aside / "config.yaml").read_text() == "new" and (aside / "skills/a/b").exists()
    assert (aside / "state.db").exists()


def test_a_move_that_is_cut_off_at_any_rename_is_finished_by_the_next_run(offsite, chats, tmp_path, monkeypatch):
    home, rename = offsite.home, os.rename
    put(home, {"config.yaml": "mine", "skills/a/b": "mine", "skills/c": "mine"})
    offsite.back_up()
    lost = offsite.lose_the_home()
    fill(home, sessions=0, messages=0)
    put(home, {"config.yaml": "new", "skills/c": "new"})
    offsite.rebuild(upto=steps.FETCH)
    fetched = shutil.copytree(home, tmp_path / "fetched")
    monkeypatch.setattr(os, "sync", lambda: None)

    def renaming(*paths):
        left.pop()
        rename(*paths)

    for allowed in range(100):
        shutil.rmtree(home)
        shutil.copytree(fetched, home)
        left, store = [None] * allowed, offsite.store()
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", renaming)
            try:
                install.move_in(store, lambda: None)
                break
            except IndexError:
                pass
        # The plan would refuse a home that has its store already, if it did not know that it is its own work.
        assert bool(install.under_way(store, "one", None)) == bool(allowed)
        install.move_in(store, lambda: None)
        assert files_in(lost).items() <= files_in(home).items() and said(chats) == said(lost / "state.db")
        assert [each.read_text() for each in home.glob("state-db-rebuild/set-aside-*/config.yaml*")] == ["new"]
    assert 5 < allowed < 99


def test_an_empty_hermes_under_the_old_name_does_not_become_the_copy_to_rebuild_from(offsite, chats):
    wanted, work = said(chats), offsite.home / "profiles" / "work"
    work.mkdir(parents=True)
    shutil.copy(chats, work)
    offsite.back_up()
    for path in snapshots_of(offsite.home).iterdir():
        if path.name != "offsite":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    begin_anew(chats)
    offsite.back_up()
    shutil.rmtree(work)
    offsite.back_up()
    offsite.lose_the_home()

    refused = offsite.plan()

    assert refused["code"] == "copy_collapsed" and "state.db: 0 messages" in str(offsite.plan(at="latest")["homes"])
    offsite.rebuild(at=refused["problem"].split("statedb_restore_from=")[1].split(". ")[0])
    assert said(chats) == wanted


def test_what_is_damaged_is_sent_as_it_last_was_and_said_to_be(offsite, chats):
    board = offsite.home / "kanban.db"
    with make_database(board, 200):
        wanted = said(chats)
    offsite.back_up()
    destroy(board, [3, 4])
    chats.write_bytes(b"")
    time.sleep(0.01)

    failure = offsite.back_up(complete=False)["msg"]
    offsite.lose_the_home()
    told = offsite.rebuild()

    assert "kanban.db is damaged" in failure and "its newest rows may be missing" in failure
    assert "kanban.db is damaged" in told and (offsite.home / "kanban.db.damaged").exists()
    assert column(board, "SELECT count(text) FROM cards") == [200] and said(chats) == wanted


def test_the_lost_home_is_found_under_another_path_and_several_are_not_guessed_at(offsite, chats, tmp_path):
    second = Offsite(shutil.copytree(offsite.home, tmp_path / "second"))
    hold(second.home / "state.db", "second")
    offsite.back_up()
    new = Offsite(tmp_path / "new")
    assert "400 messages" in str(new.plan()["homes"]) and new.plan()["code"] == "needs_confirmation"
    assert "statedb_rebuild_from" in new.plan(origin="another")["problem"]

    second.back_up()

    assert f"one:{second.home}" in new.plan()["problem"]
    assert "410 messages" in str(new.plan(origin=f"one:{second.home}/")["homes"])
    assert not new.home.exists()


def test_messages_from_after_damage_come_back_too(offsite, chats):
    offsite.back_up()
    hold(chats, "new")
    wanted = said(chats)
    destroy(chats, leaves_with(chats, "old-3 turn")[:1])

    offsite.back_up(complete=False)
    offsite.lose_the_home()

    assert ", messages was damaged, so only" in offsite.rebuild() and said(chats) == wanted


def test_a_profile_that_is_not_watched_is_still_sent_and_one_that_is_excluded_is_not(offsite, chats):
    for name in ("work", "private"):
        (offsite.home / "profiles" / name).mkdir(parents=True)
        shutil.copy(chats, offsite.home / "profiles" / name)
    offsite.back_up("profiles/private")

    send.send(offsite.store(), {"state.db": offsite.store()}, ["profiles/private"], every=10**9)
    offsite.lose_the_home()
    offsite.rebuild()

    assert [each.name for each in offsite.home.glob("profiles/[!.]*")] == ["work"]
    assert said(offsite.home / "profiles" / "work" / "state.db") == said(chats)


def test_a_repository_whose_disk_is_not_mounted_is_not_made_again(offsite):
    offsite.back_up()
    shutil.rmtree(offsite.folder)

    with pytest.raises(StatedbError, match="Check that its disk is mounted"):
        offsite.back_up()

    assert not offsite.folder.exists()
