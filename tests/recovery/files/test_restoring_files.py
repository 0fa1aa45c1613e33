"""Hermes' own files are restored in place, and that is rolled back."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.files import table
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.files import versions
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.files import replacing, run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import Journal

from tests.support.own_files import MEMORY, USUAL, FilesHome, said, tree
from tests.support.stores import run_sql
from tests.support.users import home_of_nobody


def test_only_the_named_files_go_back_and_a_rollback_undoes_that(home):
    then, point = home.tree(), home.save()
    home.put({MEMORY: "", ".env": "TOKEN=other-canary\n", "config.yaml": "model: large\n"})
    (home / ".env").chmod(0o644)
    spoiled = home.tree()

    preview = home.restore(point, MEMORY, ".env", do=run.predict)
    assert preview["outcome"] == "ready" and f"To be replaced: .env, {MEMORY}" in said(preview)
    assert home.restore(point, MEMORY, do=run.plan)["action"] == "recover"
    assert home.tree() == spoiled and not Journal.all(home.store)

    result = home.restore(point, MEMORY, ".env")
    assert result["outcome"] == "recovered", said(result)
    assert home.tree() == {**then, "config.yaml": spoiled["config.yaml"]}
    assert "Restart Hermes, so that it reads .env" in said(result) and "canary" not in str(result)
    assert tree(Path(result["kept"]["Old files"]))[".env"] == ("-rw-------", b"TOKEN=other-canary\n")
    assert [each.entries[MEMORY].size for each in versions.of(home.store, MEMORY)[0]] == [27, 0, 27]
    assert history.history(home.store)["setbacks"] == []

    again = home.restore(point, MEMORY, ".env")
    assert (again["outcome"], again["changed"], len(Journal.all(home.store))) == ("healthy", False, 1)
    assert home.roll_back()["outcome"] == "recovered" and home.tree() == spoiled
    assert home.roll_back()["outcome"] == "healthy" and home.tree() == spoiled


def test_a_folder_becomes_what_it_was_but_keeps_what_no_backup_has(home, monkeypatch):
    monkeypatch.setattr(table, "LARGEST", 10_000)
    home.put({"skills/was-large": "x" * 20_000, "skills/grows": "small", "skills/a/b": "", "skills/c": "file"})
    (home / "skills/empty").mkdir(0o750)
    (home / "skills/notes.db").touch()
    then, point = home.tree(), home.save()
    shutil.rmtree(home / "skills")
    others = {"skills/was-large": "now small", "skills/grows": "x" * 20_000, "skills/new/large": "x" * 20_000}
    others["skills/new/.git/HEAD"] = "main"
    home.put({**others, "skills/new/SKILL.md": "new", "skills/gone/x/y": "", "skills/a": "file", "skills/c/d": ""})
    run_sql(home / "skills/notes.db", "CREATE TABLE notes (text)")
    spoiled = home.tree()

    result = home.restore(point, "skills")
    staying = (*others, "skills/new", "skills/new/.git", "skills/notes.db")
    assert home.tree() == {**then, **{name: spoiled[name] for name in staying}}, said(result)
    assert "no backup has them: skills/grows, skills/notes.db, skills/new/large." in said(result)
    assert "the backup does not have them: skills/was-large." in said(result)
    home.roll_back()
    assert home.tree() == spoiled
    # One that is named is meant, whatever its size.
    home.restore(point, "skills/grows")
    assert (home / "skills/grows").read_text() == "small"


def test_links_stay_or_come_back_and_a_new_one_is_not_written_through(home, tmp_path):
    dotfiles = FilesHome(tmp_path / "dotfiles", {"unrelated": "mine"})
    for name in ("config.yaml", "SOUL.md", "skills"):
        (home / name).rename(dotfiles / name)
        (home / name).symlink_to(f"../dotfiles/{name}")
    then, point = (home.tree(), dotfiles.tree()), home.save()
    (home / "SOUL.md").unlink()
    home.put({"config.yaml": "broken", "SOUL.md": "an editor's copy", "skills/extra": ""})
    shutil.rmtree(home / "skills/garden")
    (home / MEMORY).unlink()
    (home / MEMORY).symlink_to(dotfiles / "unrelated")
    spoiled = home.tree(), dotfiles.tree()

    result = home.restore(point, "config.yaml", "SOUL.md", "skills", MEMORY)
    assert (home.tree(), dotfiles.tree()) == then, said(result)
    home.roll_back()
    assert (home.tree(), dotfiles.tree()) == spoiled

    shutil.rmtree(dotfiles.folder)
    home.restore(point, "config.yaml")
    assert (home / "config.yaml").read_text() == USUAL["config.yaml"] and not dotfiles.folder.exists()


def test_an_accident_that_is_saved_already_names_the_point_before(home):
    home.save()
    home.put({"config.yaml": "model: large\n"})
    point = home.save()
    home.put({MEMORY: "Nonsense.\n"})
    shutil.rmtree(home / "skills")
    home.save()

    same, missing = home.restore("latest", MEMORY), home.restore("latest", "skills/garden/prune/cut.sh")
    assert same["outcome"] == "healthy" and "last differed" in said(same) and point in said(same)
    assert (missing["outcome"], missing["code"]) == ("refused", "no_copy")
    assert missing["next_steps"][0]["options"] == {"files": ["skills/garden/prune/cut.sh"], "restore_from": point}
    assert "Only Hermes' databases and own files are saved" in said(home.restore("latest", "logs/agent.log"))
    home.restore(point, "skills/garden/prune/cut.sh")
    assert [each.name for each in (home / "skills").rglob("*")] == ["garden", "prune", "cut.sh"]


def test_a_rollback_keeps_and_names_later_edits(home):
    assert home.roll_back()["code"] == "nothing_to_roll_back"
    point = home.save()
    home.put({MEMORY: "Nonsense.\n", "SOUL.md": "Shout.\n"})
    home.restore(point, MEMORY, "SOUL.md")
    home.put({MEMORY: "A later thought.\n"})

    result = home.roll_back(MEMORY)
    assert f"those edits are set aside too: {MEMORY}" in said(result)
    assert Path(result["kept"]["Old files"], MEMORY).read_text() == "A later thought.\n"
    assert ((home / MEMORY).read_text(), (home / "SOUL.md").read_text()) == ("Nonsense.\n", USUAL["SOUL.md"])
    home.put({MEMORY: "Another.\n"})
    home.roll_back()
    assert ((home / MEMORY).read_text(), (home / "SOUL.md").read_text()) == ("Another.\n", "Shout.\n")


def test_a_write_during_the_work_is_kept(home, monkeypatch):
    point, edits = home.save(), ["Just now.\n"]
    home.put({"SOUL.md": "Shout.\n"})
    put_in_place = replacing.put_in_place

    def after_an_edit(*arguments):
        if edits:
            home.put({"SOUL.md": edits.pop()})
        put_in_place(*arguments)

    monkeypatch.setattr(replacing, "put_in_place", after_an_edit)
    assert home.restore(point, "SOUL.md")["outcome"] == "recovered"
    assert (home / "SOUL.md").read_text() == USUAL["SOUL.md"]
    home.roll_back()
    assert (home / "SOUL.md").read_text() == "Just now.\n"


def test_a_refusal_changes_nothing(home, monkeypatch):
    point = home.save()
    home.put({MEMORY: "Nonsense.\n", f"{MEMORY}.lock": ""})
    spoiled = home.tree()
    monkeypatch.setattr(run, "_PATIENCE", 0)
    with open(home / f"{MEMORY}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert home.restore(point, MEMORY)["code"] == "busy"
    with disk.keeping_free(1 << 60):
        assert home.restore(point, MEMORY)["code"] == "no_space"
    assert home.tree() == spoiled and not Journal.all(home.store)


@pytest.mark.parametrize("then", ["again", "recover", "rollback", "another"])
def test_a_run_that_was_cut_off(home, monkeypatch, then):
    """The backup that the run has taken must not change what `latest` means."""
    saved, point = home.tree(), home.save()
    home.put({MEMORY: "Nonsense.\n", "SOUL.md": "Shout.\n", "config.yaml": "broken"})
    spoiled, rename = home.tree(), os.rename

    def killed(source, target):
        if target == str(home / MEMORY):
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", killed)
        home.restore("latest", MEMORY, "SOUL.md")
    assert run.is_needed(home.store) and not Journal.unfinished(home.store.main) + Journal.unfinished(home.store)

    if then == "another":
        assert "was cut off, and stays so" in said(home.restore(point, "SOUL.md"))
    elif then != "rollback":
        result = home.recover() if then == "recover" else home.restore("latest", MEMORY, "SOUL.md")
        assert home.tree() == {**saved, "config.yaml": spoiled["config.yaml"]}, said(result)
    assert home.roll_back()["outcome"] == "recovered"
    assert home.tree() == spoiled and not run.is_needed(home.store)


@pytest.mark.root
def test_root_works_with_the_rights_of_the_hermes_user(chats):
    with home_of_nobody(chats) as store:
        home, owner = FilesHome(store.parent), store.stat()
        for each in home.folder.rglob("*"):
            os.chown(each, owner.st_uid, owner.st_gid)
        point = home.save()
        shutil.rmtree(home / "skills")
        shutil.rmtree(home / "memories")
        (home / "memories").mkdir()
        assert home.restore(point, MEMORY)["code"] == "permission_denied" and not (home / MEMORY).exists()
        result = home.restore(point, "skills")
        made = [*(home / "skills").rglob("*"), *Path(result["folder"]).rglob("*")]
        assert {each.stat().st_uid for each in made} == {owner.st_uid}
