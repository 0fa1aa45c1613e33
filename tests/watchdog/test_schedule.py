"""When the jobs run, and for how long."""

import calendar
import os
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import copy_jobs

from testbed import incident
from tests.support.snapshots import names
from tests.support.stores import statedb


@pytest.mark.parametrize("zone", ["UTC0", "NPT-5:45", "PST8PDT,M3.2.0,M11.1.0"])
def test_three_days_of_ticks_across_a_change_of_the_clocks(watchdog, monkeypatch, zone):
    now, runs = [calendar.timegm((2026, 3, 7, 2, 0, 1))], []
    watchdog.memory.forget()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        patch.setattr(time, "time", lambda: now[0])
        patch.setattr(
            copy_jobs, "run", lambda _, jobs, **__: runs.append((time.strftime("%H:%M", time.gmtime(now[0])), jobs))
        )
        for _ in range(3 * 288):
            watchdog.run("health", "snapshot", due=True)
            now[0] += 300
    time.tzset()
    day = [(f"{hour % 24:02}:00", ["health"] + ["snapshot"] * (hour == 2)) for hour in range(2, 26)]
    assert runs == day * 3


def test_a_job_does_not_overlap_itself_and_holds_up_no_other(watchdog):
    with locks.held(watchdog.memory.lock("copies")):
        watchdog.log("file is not a database")
        assert watchdog.events() == [("alert", "store")]
    assert "still at work: health, snapshot" in watchdog.remarks[0]
    assert [job for job in ("health", "snapshot", "increment") if watchdog.job(job)] == ["increment"]


def test_a_job_is_ended_at_its_deadline_and_the_second_failure_alerts(watchdog, tmp_path):
    python, pids = tmp_path / "python3", tmp_path / "pids"
    python.write_text(f"#!/bin/sh\necho $$ >> {pids}\nexec sleep 999\n")
    python.chmod(0o755)
    watchdog.config.hermes_python, watchdog.config.job_deadline = str(python), 1
    assert watchdog.run("health", due=True) == []
    watchdog.age(300, "health")
    (alert,) = watchdog.run("health", due=True)
    assert "ended at its deadline of 1 s" in alert["text"] and alert["topic"] == "jobs"
    assert [os.path.exists(f"/proc/{pid}") for pid in pids.read_text().split()] == [False, False]
    assert os.listdir(watchdog.home) == ["state.db"]
    watchdog.configure()
    assert watchdog.events("health") == [("all_clear", "jobs")]


def test_a_large_store_gets_its_full_check_once_a_day(watchdog, store):
    watchdog.configure(quick_above="1kB", snapshot_at=f"{(time.gmtime().tm_hour + 12) % 24}:00")
    assert watchdog.run(due=True) == [] and len(names(watchdog.snapshots)) == 1
    incident.damage(store, tables=[])
    watchdog.age(3600, "health")
    assert watchdog.run(due=True) == [] and watchdog.job("health")["succeeded"] > time.time() - 600
    watchdog.age(86400, "health", "snapshot")
    assert watchdog.events(due=True) == [("alert", "store")]
    watchdog.age(3600, "health")
    assert watchdog.run(due=True) == []


def test_a_quick_check_does_not_hide_a_full_one_that_keeps_failing(watchdog):
    watchdog.configure(quick_above="1kB", snapshot_at="never")
    watchdog.config.hermes_python = "/bin/false"
    assert watchdog.events("health", due=True) == []
    watchdog.age(300, "health")
    assert watchdog.events("health", due=True) == [("alert", "jobs")]
    watchdog.age(3600, "health")
    assert watchdog.run("health", due=True) == []


def test_a_memory_that_cannot_be_read_stops_nothing_and_a_later_one_is_left_alone(watchdog):
    (watchdog.folder / "memory.json").write_bytes(b"\0" * 99)
    assert watchdog.events("watch") == [("notice", "jobs")] and watchdog.job("watch")["succeeded"]
    (watchdog.folder / "memory.json").write_text('{"format": 2}')
    run = statedb("run", "--due", "--config", watchdog.save())
    assert run.returncode == 3 and "later release" in run.stderr
