"""The increment job: what it tells, and when it holds back."""

import os
import shlex
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import Points

from tests.support.conversations import hold, leaves_with, save
from tests.support.increments import chains_of, files_of
from tests.support.stores import destroy, indexes_of, run_sql, statedb, tree
from tests.support.watchdog import Watchdog


@pytest.fixture
def jobs(chats, receiver):
    save(chats)
    watchdog = Watchdog(chats.parent, receiver)
    assert watchdog.run("watch", "increment") == [] and len(files_of(chats)) == 1
    return watchdog


def test_damage_that_a_quick_check_misses_is_one_alert_until_a_full_check_passes(chats, jobs):
    sound = chats.read_bytes()
    destroy(chats, leaves_with(chats, "old-9 turn 3:"))
    assert jobs.run("watch") == []
    (alert,) = jobs.run("increment")
    assert (alert["severity"], alert["headline"]) == ("critical", "the store is damaged") and "messages" in alert[
        "text"
    ]
    assert jobs.run("increment", "health") == []
    chats.write_bytes(sound)
    assert jobs.run("increment") == [] and jobs.events("health") == [("all_clear", "store")]


def test_an_altered_message_is_one_notice_without_its_text(chats, jobs):
    run_sql(chats, "UPDATE messages SET content = 'a secret' WHERE id = 7")
    (notice,) = jobs.run("increment")
    assert (notice["event"], notice["severity"]) == ("notice", "warning") and "Message 7 has changed" in notice["text"]
    assert (
        "secret" not in notice["text"] and "restore" in shlex.split(notice["command"]) and jobs.run("increment") == []
    )


def test_a_store_that_loses_its_last_minutes_is_one_notice(chats, jobs):
    shutil.copy(chats, chats.with_name("old"))
    hold(chats, "lost")
    jobs.run("increment")
    chats.with_name("old").rename(chats)
    (notice,) = jobs.run("increment")
    assert notice["headline"] == "the store has gone back" and "statedb_merge=true" in notice["text"]
    assert jobs.run("increment") == []


def test_a_spoiled_increment_is_one_notice(chats, jobs):
    (first,) = files_of(chats)
    first.write_bytes(b"")
    (notice,) = jobs.run("increment")
    assert first.name in notice["text"] and len(chains_of(chats)) == 2 and jobs.run("increment") == []


def test_a_snapshot_that_fails_is_not_tried_every_minute(chats, receiver):
    destroy(chats, tree(chats, indexes_of(chats, "messages")[0]).leaves[:1])
    jobs = Watchdog(chats.parent, receiver)
    assert jobs.events("increment", due=True) == [("alert", "store")]
    failed = jobs.memory.read()["profiles"]["default"]["no_chain"]
    jobs.age(60, "increment")
    assert jobs.run("increment", due=True) == [] and jobs.job("increment")["started"] > failed["at"]
    assert jobs.memory.read()["profiles"]["default"]["no_chain"] == failed and "succeeded" not in jobs.job("increment")


def test_freshness_and_the_metrics_show_the_newest_restorable_moment(chats, jobs, tmp_path, monkeypatch):
    jobs.run()
    jobs.config.metrics_file = str(tmp_path / "statedb.prom")
    hold(chats, "new")
    before = time.time()
    jobs.run("increment")
    (line,) = [each for each in (tmp_path / "statedb.prom").read_text().splitlines() if each.startswith("statedb_rest")]
    assert before <= float(line.split()[-1]) <= time.time()
    jobs.age(0)
    with monkeypatch.context() as patched:
        patched.setattr(Points, "newest_time", lambda _, kind=None: before if kind else before - 3600)
        (alert,) = jobs.run("freshness")
    assert alert["headline"] == "the newest restorable moment is old" and "60 min" in alert["text"]
    jobs.run("increment")
    assert jobs.events("freshness", due=True) == [("all_clear", "snapshots")]


@pytest.mark.slow
def test_the_first_increment_and_the_first_snapshots_may_start_together(store, receiver):
    """As they do when a profile appears between two ticks."""
    watchdog = Watchdog(store.parent, receiver)
    assert statedb("run", "--due", "--config", watchdog.save()).returncode == 0
    assert all(watchdog.job(job).get("succeeded") for job in ("increment", "health", "snapshot"))
    assert watchdog.run() == watchdog.remarks == []


def test_what_a_killed_run_left_is_removed(jobs):
    jobs.run("increment")
    (head,) = jobs.snapshots.glob("increments/*/chain.json")
    head.with_name(".abc.partial").write_text("{")
    scratch = jobs.snapshots / ".statedb-scratch-abc"
    scratch.mkdir()
    os.utime(scratch, (0, 0))
    assert jobs.run("increment") == jobs.remarks == []
    assert not list(jobs.snapshots.rglob("*.partial")) and not scratch.exists()
