"""A recovery brings back the files of a deleted home."""

import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.files import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed.hermes import fill
from tests.support.increments import increment
from tests.support.offsite import Offsite
from tests.support.own_files import MEMORY, USUAL, FilesHome, in_hermes, said

_SEED = """
from cron import jobs
from hermes_cli import config
from tools import skills_sync
config.ensure_hermes_home()
jobs.save_jobs([])
skills_sync.sync_skills(quiet=True)
"""
_JOBS = '{"jobs": [{"id": "a1", "name": "report", "prompt": "count the oranges"}]}'


@pytest.mark.faces_hermes
@pytest.mark.parametrize("has_a_job_run", [False, True])
def test_what_is_missing_or_seeded_comes_back_and_what_was_written_stays(home, tmp_path, has_a_job_run):
    home.put({"cron/jobs.json": _JOBS})
    then, point = home.tree(), home.save()
    shutil.rmtree(home.folder)
    bundled = FilesHome(
        tmp_path / "bundled", {"garden/prune/SKILL.md": "---\nname: prune\n---\n", "garden/prune/b": "b"}
    )
    in_hermes(home.folder, _SEED, HERMES_BUNDLED_SKILLS=str(bundled.folder))
    assert (home / "skills/garden/prune/b").exists() and (home / "SOUL.md").read_text() != USUAL["SOUL.md"]
    home.put({"config.yaml": "model: chosen anew\n", ".env": "# TOKEN=\nOTHER=\n", "memories/USER.md": "Ada\n"})
    if has_a_job_run:
        home.save()
    before = home.tree()
    assert run.is_needed(home.store) and run.plan(home.store, Settings())["verdict"] == "wiped"

    result = home.recover()
    now = home.tree()
    assert {name for name in then if now[name][1] != then[name][1]} == {"config.yaml"}, said(result)
    assert before.keys() - now.keys() == {"skills/garden/prune/b"}
    assert "were written after the home was deleted, and stay: config.yaml." in said(result) and point in said(result)
    assert not run.is_needed(home.store) and history.history(home.store)["setbacks"] == []
    assert home.recover()["outcome"] == "healthy"
    assert home.restore(point, "config.yaml")["outcome"] == "recovered"


def test_a_profile_that_went_with_the_home(home):
    profile = FilesHome(home / "profiles/work", {MEMORY: "At work.\n"})
    shutil.copy(home / "state.db", profile / "state.db")
    then = profile.tree()
    home.save(), profile.save()
    shutil.rmtree(home.folder)
    assert run.is_needed(profile.store) and not home.folder.exists()
    for each in (home, profile):
        assert each.recover()["outcome"] == "recovered" and not run.is_needed(each.store)
    assert profile.tree()[MEMORY] == then[MEMORY] and (home / MEMORY).read_text() == USUAL[MEMORY]
    profile.roll_back()
    assert not (profile / MEMORY).exists() and (home / MEMORY).exists()


def test_a_restore_of_all_that_was_lost_settles_it_too(home):
    point = home.save()
    shutil.rmtree(home.folder)
    home.restore(point, MEMORY)
    assert run.is_needed(home.store)
    home.restore(point, *USUAL)
    assert not run.is_needed(home.store)


def test_a_wiped_store_brings_back_no_file(home):
    increment(home / "state.db")
    home.save()
    shutil.rmtree(home / "skills")
    (home / "state.db").unlink()
    assert not run.is_needed(home.store) and home.recover()["outcome"] == "healthy" and not (home / "skills").exists()


@pytest.mark.root
def test_the_copies_off_the_host_serve_when_the_backups_went_too(home):
    offsite, then = Offsite(home.folder).make_repository(), home.tree()
    offsite.back_up()
    shutil.rmtree(home.folder.with_name(".statedb"))
    (home / MEMORY).unlink()
    assert not run.is_needed(offsite.store().files)

    shutil.rmtree(home.folder)
    home.folder.mkdir()
    (home / "state.db").touch()
    assert run.is_needed(offsite.store().files)
    result = run.carry_out(offsite.store().files, Settings())
    assert home.tree() == then and "off the host" in said(result), said(result)
    assert not run.is_needed(offsite.store().files)


@pytest.mark.root
def test_they_also_serve_after_a_job_has_saved_and_sent_the_new_home(home):
    offsite, then = Offsite(home.folder).make_repository(), home.tree()
    offsite.back_up()
    offsite.lose_the_home()
    home.put({"memories/USER.md": "Ada\n"})
    fill(home.folder, sessions=1, messages=2)
    home.save()
    assert run.is_needed(offsite.store().files)
    offsite.back_up()

    result = run.carry_out(offsite.store().files, Settings())
    assert home.tree().items() >= then.items() and (home / "memories/USER.md").exists(), said(result)
    assert "conversations of the deleted home" in said(result) and not run.is_needed(offsite.store().files)
