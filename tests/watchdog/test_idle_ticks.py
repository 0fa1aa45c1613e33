"""The installed program does without the engine while nothing changes, and still sees all that the jobs would."""

import json
import marshal
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.idle import tick

from tests.support.conversations import say
from tests.support.host import Host
from tests.support.increments import files_of
from tests.support.offsite import put
from tests.support.scheduler import Scheduler
from tests.support.snapshots import store_at
from tests.support.stores import destroy, run_sql, tree
from tests.support.watchdog import Watchdog, log_line

pytestmark = pytest.mark.slow


def _roll_out(folder):
    (folder / "home").mkdir(parents=True)
    run_sql(folder / "home/state.db", "CREATE TABLE anything (one)")
    played = Host(folder / "home").play("watchdogs", statedb_scheduler="none", statedb_watchdog_dir=str(folder))
    assert not played.returncode, played.stdout


@pytest.fixture
def scheduled(store, receiver, built_once, tmp_path):
    def scheduled(**settings):
        put(store.parent, {"memories/MEMORY.md": "first", "logs/agent.log": "begun\n", "cron/ticker_heartbeat": "1"})
        jobs = Watchdog(store.parent, receiver, **settings)
        jobs.save()
        program = shutil.copy(next(built_once("program", _roll_out).glob("*/statedb.pyz")), jobs.folder)
        jobs.cron = Scheduler(jobs.folder / os.path.basename(program), tmp_path)
        jobs.cron.settle()
        return jobs

    return scheduled


def keeping_its_times(jobs, path):
    """As if the disk had changed the file."""
    cache = jobs.folder / tick.NAME
    picture = marshal.loads(cache.read_bytes())
    picture["files"][str(path)] = tick.status(str(path))
    cache.write_bytes(marshal.dumps(picture))


def test_the_times_go_on_and_the_hour_or_a_wrong_clock_brings_in_the_engine(scheduled, store):
    jobs = scheduled(heal="lossless")
    cron, began = jobs.cron, jobs.cron.now
    jobs.log("All is well.", level="INFO")
    cron.settle()
    with (jobs.home / "logs/agent.log").open("a") as log:
        log.write("More chatter.\n")
    put(jobs.home, {"cron/next": "2"})
    os.replace(jobs.home / "cron/next", jobs.home / "cron/ticker_heartbeat")
    assert all(cron.is_idle() for _ in range(10))

    records = cron.memory["profiles"]["default"]["jobs"]
    latest = [records[job][each] for job in ("watch", "increment", "heal") for each in ("started", "succeeded")]
    latest += [
        cron.memory["watched_at"],
        *(points(each).all[-1].until for each in (store_at(store), store_at(store).files)),
    ]
    assert all(0 <= each - cron.now < 30 for each in latest) and records["health"]["started"] < began
    status = subprocess.run([sys.executable, cron.program, "status"], env=cron.environment(), capture_output=True)
    assert status.returncode == 0, status.stdout

    for jump in (-120, 900):
        assert not cron.is_idle(jump)
        cron.settle()
    while cron.is_idle():
        pass
    assert not cron.now % 3600 and cron.memory["profiles"]["default"]["jobs"]["health"]["succeeded"] >= cron.now
    assert cron.is_idle() and not jobs.receiver.accepted


def test_whatever_is_to_be_saved_is_saved_by_the_next_tick(scheduled, store):
    jobs = scheduled()
    own = store_at(store).files
    for change, saved_in in (
        (lambda: say(store, "new", "hello"), store_at(store)),
        (lambda: put(jobs.home, {"memories/MEMORY.md": "other"}), own),
        (lambda: put(jobs.home, {"skills/one/SKILL.md": "new"}), own),
        (lambda: put(jobs.home, {"skills/one/more.md": "new"}), own),
        (lambda: run_sql(jobs.home / "kanban.db", "CREATE TABLE tasks (id)"), store_at(store).database("kanban.db")),
    ):
        before = [each.source for each in points(saved_in).all]
        change()
        assert not jobs.cron.is_idle() and [each.source for each in points(saved_in).all] != before
        jobs.cron.settle()


def _fill_the_disk(jobs, _):
    cache = jobs.folder / tick.NAME
    picture = marshal.loads(cache.read_bytes())
    assert picture["watched"]["room"][str(jobs.home)] < shutil.disk_usage(jobs.home).free
    picture["watched"]["room"][str(jobs.home)] = 2**60
    cache.write_bytes(marshal.dumps(picture))


def _rot(jobs, store):
    destroy(store, [tree(store, "messages").leaves[-1]])
    keeping_its_times(jobs, store)


@pytest.mark.parametrize(
    ("accident", "ticks", "told"),
    [
        (_rot, 5, "damaged"),
        (lambda jobs, _: put(jobs.home, {"logs/agent.log": "begun\n" + _error(jobs)}), 5, "malformed"),
        (lambda _, store: files_of(store)[-1].unlink(), 1, "increments are missing"),
        (lambda _, store: store.unlink(), 1, "missing"),
        (_fill_the_disk, 5, None),
    ],
    ids=["rot", "log", "increment", "store", "disk"],
)
def test_an_accident_is_seen_as_soon_as_without_idle_ticks(scheduled, store, accident, ticks, told):
    jobs = scheduled()
    accident(jobs, store)
    assert [jobs.cron.is_idle() for _ in range(ticks)] == [True] * (ticks - 1) + [False]
    assert not told or told in json.dumps(jobs.receiver.accepted)


def _error(jobs):
    return log_line("database disk image is malformed", at=jobs.cron.now + 10)


def test_a_link_in_the_place_of_a_log_never_has_a_device_opened(tmp_path):
    (tmp_path / "agent.log").symlink_to(os.devnull)
    with pytest.raises(OSError, match="no file"):
        tick.checksum(str(tmp_path / "agent.log"), [(0, 1)])


def test_a_holder_that_loses_its_locks_is_seen_by_the_next_watch(scheduled, store):
    with closing(sqlite3.connect(store)) as holder:
        holder.execute("SELECT count(*) FROM messages").fetchall()
        jobs = scheduled()
        store.read_bytes()
        assert not all(jobs.cron.is_idle() for _ in range(5)) and "lost its locks" in json.dumps(jobs.receiver.accepted)


def test_the_metrics_go_on_and_a_spoiled_picture_costs_only_time(scheduled, tmp_path):
    jobs = scheduled()
    jobs.config.metrics_file = str(metrics := tmp_path / "statedb.prom")
    jobs.save()
    assert [jobs.cron.is_idle() for _ in range(6)] == [False, True, True, True, False, True]
    (restorable,) = (each for each in metrics.read_text().splitlines() if each.startswith("statedb_restorable"))
    assert 0 <= float(restorable.split()[-1]) - jobs.cron.now < 30 and metrics.stat().st_mode & 0o777 == 0o644
    (jobs.folder / tick.NAME).write_bytes(b"no picture")
    assert [jobs.cron.is_idle() for _ in range(2)] == [False, True]
