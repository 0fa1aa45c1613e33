"""`run --due`, which is all that a scheduler starts."""

import json
import os
import signal
import subprocess
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import config, runner
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.jobs import copy_jobs

from tests.support.host import wait_for
from tests.support.stores import STATEDB
from tests.support.watchdog import Watchdog


@pytest.fixture
def clock(monkeypatch):
    now = [1_800_000_000.0 + 3600]  # on the hour
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.fixture
def jobs(tmp_path, receiver, clock):
    """Of a home that has no store yet."""
    (tmp_path / "home").mkdir()
    return Watchdog(tmp_path / "home", receiver)


def tick(jobs):
    lanes = runner.lanes_with_work(jobs.loaded, config.JOBS)
    for lane in lanes:
        jobs.run(*lane, due=True)
    return [lane[0] for lane in lanes]


def test_only_lanes_with_work_are_started_and_a_missed_run_is_made_up_for(jobs, clock):
    assert tick(jobs) == ["watch", "health", "increment", "freshness"]
    before = jobs.memory.read()["serial"]
    assert tick(jobs) == [] and jobs.memory.read()["serial"] == before
    for seconds, lanes in (
        (60, ["increment"]),
        (360, ["watch", "increment"]),
        (3600, ["watch", "health", "increment"]),
    ):
        clock[0] += seconds
        assert tick(jobs) == lanes


def test_a_failure_of_one_minute_is_no_alert(jobs, clock, monkeypatch):
    monkeypatch.setattr(copy_jobs, "run", lambda *_, **__: 1 / 0)
    tried = []
    for _ in range(7):
        tried.append("health" in tick(jobs))
        assert bool(jobs.receiver.accepted) == (len(tried) > 5)
        clock[0] += 60
    assert [minute for minute, was_tried in enumerate(tried) if was_tried] == [0, 5]


def test_a_lane_that_cannot_tell_what_is_due_holds_up_no_other(jobs, monkeypatch):
    monkeypatch.setattr(copy_jobs, "wants_probe", lambda *_: os.stat("/nowhere"))
    assert len(runner.lanes_with_work(jobs.loaded, config.JOBS)) == 4


@pytest.mark.parametrize(("fate", "code"), [("fails", "io_error"), ("is killed", "process_died")])
def test_a_lane_that_ends_badly_is_an_error_once_the_others_are_done(tmp_path, fate, code):
    def run(lane):
        if lane == ["fails"]:
            os.stat("/nowhere")
        if lane == ["is killed"]:
            os.kill(os.getpid(), signal.SIGKILL)
        (tmp_path / lane[0]).touch()
        return lane

    assert runner.side_by_side([["a"], ["b"]], run) == ["a", "b"]
    with pytest.raises(StatedbError) as error:
        runner.side_by_side([[fate], ["c"]], run)
    assert error.value.code == code and (tmp_path / "c").exists()


@pytest.mark.slow
def test_a_long_job_is_niced_holds_up_no_other_and_keeps_a_removal_waiting(chats, receiver, tmp_path):
    jobs, started, gate = Watchdog(chats.parent, receiver, heal="lossless"), tmp_path / "started", tmp_path / "gate"
    jobs.run("watch", "increment")
    jobs.age(60)
    os.mkfifo(gate)
    python = tmp_path / "python3"
    python.write_text(
        f'#!/bin/sh\nmkdir {started} && nice > {started}/nice && cat {gate}\nexec {jobs.config.hermes_python} "$@"\n'
    )
    python.chmod(0o755)
    jobs.config.hermes_python = str(python)
    command, began = [STATEDB, "run", "--due", "--json", "--config", jobs.save()], time.time()

    def have_run(since):
        return all(jobs.job(job).get("succeeded", 0) > since for job in ("watch", "increment", "heal"))

    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        try:
            wait_for(lambda: have_run(began) and (started / "nice").exists() and (started / "nice").read_text())
            wait_for(lambda: not any(locks.is_held(jobs.memory.lock(lane)) for lane in ("watch", "increment", "heal")))
            jobs.age(60, "watch", "increment")
            began = time.time()
            assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0 and have_run(began)
            assert int((started / "nice").read_text()) >= 10 and os.getpriority(os.PRIO_PROCESS, first.pid) == os.nice(
                0
            )
            with locks.on_folder(str(jobs.folder), patience=0) as is_alone:
                assert not is_alone and "finished" not in jobs.job("snapshot")
        finally:
            if started.exists():
                gate.write_text("")
        assert json.load(first.stdout) == {"remarks": []}
    assert first.returncode == 0 and jobs.job("snapshot")["succeeded"]
