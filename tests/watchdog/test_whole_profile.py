"""The jobs look after a profile's other databases and its files, as Hermes' own code makes them."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile as backups
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.files import table
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.files import take as own_files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take as increments
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import environment
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import databases
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import holders
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import profiles, runner

from testbed.hermes import hermes_python
from tests.support.host import Host
from tests.support.stores import destroy, query, run_sql, tree
from tests.support.watchdog import Healer, Watchdog

BOARD, GARDEN, PLUGIN = "kanban.db", "kanban/boards/garden/kanban.db", "plugins/notes/notes.sqlite"
MEMORY, CRON = "memories/MEMORY.md", "cron/jobs.json"
RECOVER = "ansible-playbook hermes_ops.statedb.recover --limit one"
BACKUPS = ("watch", "health", "snapshot", "increment")

_FURNISH = """
from cron import jobs
from hermes_cli import kanban_db
import shutil
kanban_db.connect().close()
shutil.copy(kanban_db.kanban_db_path(), "blank")
kanban_db.create_board("garden")
for name in ("default", "garden"):
    board = kanban_db.connect(board=name)
    for number in range(20):
        kanban_db.create_task(board, title=f"chore {number}", body="water the garden " * 30)
    board.close()
for number in range(4):
    jobs.create_job(f"count the oranges in box {number}", "every 1d")
"""


def hermes(home, code):
    subprocess.run([hermes_python(), "-c", code], env={**os.environ, "HERMES_HOME": str(home)}, cwd=home, check=True)


@pytest.fixture
def furnished(built_once):
    def build(folder):
        (folder / "memories").mkdir(parents=True)
        (folder / MEMORY).write_text("The ladder is in the shed.\n§\nThe key is under the pot.\n")
        hermes(folder, _FURNISH)

    return built_once("furnished", build)


def bring(furnished, home, *names):
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if name == PLUGIN:
            run_sql(home / name, "CREATE TABLE notes (text); INSERT INTO notes VALUES ('one'), ('two'), ('three')")
        else:
            shutil.copy(furnished / name, home / name)


@pytest.fixture
def jobs(store, furnished, receiver):
    bring(furnished, store.parent, BOARD, MEMORY, CRON)
    return Watchdog(store.parent, receiver)


def database(jobs, name="state.db"):
    return profiles.find(jobs.loaded)[0].store.database(name)


def told(alerts):
    return [(each["event"], each["problem"]) for each in alerts]


def about(event, name=BOARD):
    return [(event, f"database/default/{name}")]


@contextmanager
def locked(path):
    lock = "db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN EXCLUSIVE'); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", f"import sqlite3, sys; {lock}", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        yield


def test_every_database_gets_snapshots_increments_checks_and_metrics(jobs, furnished, tmp_path):
    bring(furnished, jobs.home, PLUGIN)
    jobs.config.metrics_file = metrics = tmp_path / "statedb.prom"
    assert (
        jobs.run(due=True) == jobs.remarks == [] and runner.lanes_with_work(jobs.loaded, ["health", "snapshot"]) == []
    )
    for name in (BOARD, PLUGIN):
        assert points(database(jobs, name)).newest("full")
    run_sql(jobs.home / BOARD, "UPDATE tasks SET title = 'rest'")
    jobs.run("increment")
    assert points(database(jobs, BOARD)).newest().state == "unchecked"
    jobs.run("health")
    assert points(database(jobs, BOARD)).newest().state == "sound"
    destroy(jobs.home / PLUGIN, [2])
    (alert,) = jobs.run("watch", "increment", "health", "freshness")
    assert (alert["headline"], alert["command"]) == (f"{PLUGIN} is damaged", RECOVER)
    samples = dict(line.rsplit(" ", 1) for line in metrics.read_text().splitlines() if not line.startswith("#"))
    labels = f'home="{jobs.home}",profile="default"'
    assert [samples[f'statedb_database_problem{{{labels},database="{each}"}}'] for each in (BOARD, PLUGIN)] == [
        "0",
        "2",
    ]
    assert [samples[f'statedb_problem{{{labels},topic="{each}"}}'] for each in ("store", "database")] == ["0", "2"]
    assert float(samples[f'statedb_database_restorable_timestamp_seconds{{{labels},database="(files)"}}']) > 0


def test_only_the_full_check_walks_the_home_and_proc_is_read_once(jobs, furnished, monkeypatch):
    bring(furnished, jobs.home, GARDEN)
    jobs.run(*BACKUPS)
    bring(furnished, jobs.home, PLUGIN)
    jobs.age(600, "increment")
    read = []
    with monkeypatch.context() as patched:
        patched.setattr(databases, "find", None)
        patched.setattr(holders, "_FRESH", 3600)
        patched.setattr(holders, "_maps", lambda pid: read.append(pid) or "")
        assert jobs.run("increment", due=True) == jobs.remarks == [] and not points(database(jobs, PLUGIN)).all
    assert read.count(os.getpid()) == 1 and jobs.job("increment", database=GARDEN)["succeeded"] > time.time() - 500
    jobs.age(3600)
    assert jobs.run("health", "increment", due=True) == [] and points(database(jobs, PLUGIN)).all


@pytest.mark.parametrize(
    ("first_job", "accident", "end"),
    [
        ("increment", "deleted", "accepted"),
        ("increment", "deleted, then made anew", "back"),
        ("snapshot", "made anew", "accepted"),
        ("health", "deleted", "accepted"),
        ("health", "made anew", "back"),
        ("health", "deleted, then made anew", "accepted"),
    ],
)
def test_a_lost_database_is_an_alert_until_it_is_back_or_accepted(jobs, furnished, first_job, accident, end):
    assert jobs.run(first_job) == []
    (jobs.home / BOARD).unlink()
    if accident == "made anew":
        shutil.copy(furnished / "blank", jobs.home / BOARD)
    (alert,) = jobs.run("health")
    assert (alert["headline"], alert["command"]) == ("kanban.db is missing or has been wiped", RECOVER)
    assert "statedb_snapshot_accept=true" in alert["text"]
    if accident == "deleted, then made anew":
        shutil.copy(furnished / "blank", jobs.home / BOARD)
    assert jobs.run() == jobs.run("watch", "health") == jobs.remarks == []
    if end == "back":
        bring(furnished, jobs.home, BOARD)
    else:
        backups.snapshot(database(jobs), accept=True)
    assert told(jobs.run()) + told(jobs.run(due=True)) == about("all_clear") and jobs.run("watch", "increment") == []


def test_a_database_that_an_earlier_release_knew_is_missed(jobs):
    with jobs.memory.edit() as state:
        state["profiles"]["default"] = {"first_seen": 1, "jobs": {}, "databases": [BOARD, PLUGIN, "workspace/a.db"]}
    assert told(jobs.run("watch", "health")) == about("alert", PLUGIN)


def test_a_board_that_hermes_archives_or_renames_and_an_ignored_one_are_no_alert(jobs, furnished):
    bring(furnished, jobs.home, GARDEN, PLUGIN)
    jobs.run(*BACKUPS)
    rename = "k.write_board_metadata('garden', name='Orchard')"
    hermes(jobs.home, f"from hermes_cli import kanban_db as k; {rename}; k.remove_board('garden')")
    jobs.config.ignored = ["plugins"]
    destroy(jobs.home / PLUGIN, [2])
    assert jobs.run() == jobs.remarks == []
    shutil.copy(furnished / "blank", jobs.home / "blank")
    (jobs.home / GARDEN).parent.mkdir(exist_ok=True)
    (jobs.home / "blank").rename(jobs.home / GARDEN)
    assert jobs.run() == jobs.remarks == []


def test_a_locked_database_is_not_waited_for_and_told_once(jobs, furnished):
    bring(furnished, jobs.home, PLUGIN)
    with locked(jobs.home / PLUGIN):
        assert jobs.run() == jobs.run() == jobs.remarks == [] and points(database(jobs, BOARD)).all
        with jobs.memory.edit() as state:
            state["profiles"]["default"]["others"][PLUGIN]["locked_since"] -= 7200
        (notice,) = jobs.run()
        assert notice["event"] == "notice" and PLUGIN in notice["headline"] and jobs.run() == []
    assert jobs.run() == [] and points(database(jobs, PLUGIN)).newest("full")


def test_only_a_plugin_may_keep_its_database_read_only(jobs, furnished, monkeypatch):
    bring(furnished, jobs.home, PLUGIN)
    real, closed = os.access, {str(jobs.home / each) for each in (PLUGIN, BOARD)}
    monkeypatch.setattr(
        environment.os, "access", lambda path, *more, **k: path not in closed and real(path, *more, **k)
    )
    assert [each["headline"] for each in jobs.run()] == ["kanban.db cannot be written"]
    assert jobs.remarks == [] and points(database(jobs, PLUGIN)).newest("full")


def test_the_trouble_of_one_keeps_no_other_from_its_backup(jobs, furnished, monkeypatch):
    bring(furnished, jobs.home, PLUGIN)
    real = increments.increment
    monkeypatch.setattr(own_files, "increment", lambda _: os.stat("/nowhere"))
    monkeypatch.setattr(increments, "increment", lambda one, **k: 1 / 0 if one.name == BOARD else real(one, **k))
    assert jobs.run("increment") == [] and all(points(database(jobs, each)).all for each in (PLUGIN, "state.db"))
    (alert,) = jobs.run("increment")
    assert alert["topic"] == "jobs" and "(kanban.db)" in alert["text"] and "(Hermes' files)" in alert["text"]


def test_the_store_s_trouble_keeps_no_other_from_its_backup(jobs, store):
    store.unlink()
    assert jobs.run("increment") == [] and all(
        points(each).all for each in (database(jobs, BOARD), database(jobs).files)
    )


def test_a_rotted_snapshot_of_a_database_is_seen(jobs):
    jobs.run("snapshot")
    with open(points(database(jobs, BOARD)).newest().source, "wb") as file:
        file.write(b"x")
    assert [each["headline"] for each in jobs.run("freshness")] == ["there is no good snapshot of kanban.db"]


@pytest.mark.parametrize(("first", "is_made_anew"), [("health", False), ("increment", True)], ids=["gone", "anew"])
def test_a_deleted_home_is_one_alert(jobs, furnished, tmp_path, first, is_made_anew):
    bring(furnished, jobs.home, PLUGIN)
    jobs.run(*BACKUPS)
    jobs.home.rename(tmp_path / "elsewhere")
    if is_made_anew:
        jobs.home.mkdir()
        shutil.copy(furnished / "blank", jobs.home / BOARD)
    assert told(jobs.run(first) + jobs.run() + jobs.run()) == [("alert", "store/default")]
    assert jobs.home.exists() == is_made_anew
    shutil.rmtree(jobs.home, ignore_errors=True)
    (tmp_path / "elsewhere").rename(jobs.home)
    (jobs.home / PLUGIN).unlink()
    alerts = jobs.run() + jobs.run()
    assert sorted(told(alerts)) == [*about("alert", PLUGIN), ("all_clear", "store/default")]


def test_a_deleted_home_is_no_failure_of_the_offsite_job(jobs, tmp_path):
    jobs.run("watch")
    jobs.config.offsite, jobs.config.every["offsite"] = {"repository": str(tmp_path / "none"), "password": "x"}, 300
    shutil.rmtree(jobs.home)
    (alert,) = jobs.run() + jobs.run("offsite")
    assert "missing or wiped too: kanban.db" in alert["text"]


def test_a_database_that_is_lost_long_after_the_store_is_told(jobs, store):
    jobs.run("watch")
    store.unlink()
    assert told(jobs.run("watch")) == [("alert", "store/default")]
    with jobs.memory.edit() as state:
        state["problems"]["store/default"]["told"]["at"] -= 3600
    (jobs.home / BOARD).unlink()
    assert told(jobs.run("watch")) == about("alert")


@pytest.mark.parametrize("seen_by", ["watch", "increment", "snapshot", "a command"])
def test_vanished_cron_jobs_and_an_emptied_memory_are_one_notice_each(jobs, seen_by):
    jobs.run("increment")
    listed = json.loads((jobs.home / CRON).read_text())
    (jobs.home / CRON).write_text(json.dumps({**listed, "jobs": listed["jobs"][1:]}))
    (jobs.home / MEMORY).write_text("The ladder is in the garage.\n")
    assert jobs.run("increment") == []
    (jobs.home / CRON).write_text('{"jobs": []}')
    (jobs.home / MEMORY).write_text("")
    if seen_by == "a command":
        own_files.increment(database(jobs))
    notices = jobs.run("health" if seen_by == "a command" else seen_by)
    assert sorted(each["headline"] for each in notices) == ["a memory file has been emptied", "cron jobs have vanished"]
    for name in (CRON, MEMORY):
        (command,) = (each["command"] for each in notices if name in each["evidence"][0])
        assert "statedb.restore --limit one" in command and f"statedb_files={name} " in command
    assert "garage" not in json.dumps(notices) and jobs.run(*BACKUPS) == []


def test_with_increments_off_the_watch_and_the_snapshot_take_the_files(jobs):
    jobs.configure(increment_every="never")
    jobs.run("snapshot", due=True)
    (jobs.home / MEMORY).write_text("")
    assert [each["event"] for each in jobs.run("watch", due=True)] == ["notice"]


def test_a_file_over_the_limit_is_named_once(jobs, monkeypatch):
    monkeypatch.setattr(table, "LARGEST", 10_000)
    (jobs.home / "SOUL.md").write_text("x" * 20_000)
    (notice,) = jobs.run("increment")
    (jobs.home / "SOUL.md").write_text("x" * 30_000)
    assert notice["evidence"][0].startswith("SOUL.md: it is over the limit") and jobs.run("watch", "increment") == []


@pytest.mark.slow
def test_a_board_is_healed_without_using_up_the_store_s_attempt(chats, furnished, receiver):
    bring(furnished, chats.parent, BOARD)
    board = chats.with_name(BOARD)
    with Host(chats.parent) as host:
        healer = Healer(host, receiver)
        assert healer.tick() == []
        tasks = query(board, "SELECT * FROM tasks")
        destroy(board, tree(board, "tasks").leaves[:1])
        assert healer.tick() == ["kanban.db has a fault, and its healing begins", "kanban.db was healed"]
        assert told(healer.alerts) == about("notice") * 2 and "statedb_files=kanban.db" in healer.alerts[1]["text"]
        assert query(board, "SELECT * FROM tasks") == tasks and healer.tick() == []

        host.damage_unseen()
        destroy(board, tree(board, "tasks").leaves[:1])
        assert healer.tick()[1:] == ["the store was healed", "kanban.db is damaged"]
        assert "already tried" in healer.alerts[-1]["text"]

        board.unlink()
        healer.configure(heal_every=0)
        assert "kanban.db is missing or has been wiped" in healer.tick() and not board.exists()
        assert "A wipe may be meant" in " ".join(each["text"] for each in healer.alerts)
