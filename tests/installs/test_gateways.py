"""Knowing a gateway however it was launched, and whether it has its store."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, launches
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host.processes import Process

from testbed.hermes import TESTBED, hermes_python, write_config
from tests.support.holders import CONNECTION, holding
from tests.support.stores import column, run_sql, statedb
from tests.support.watchdog import append, log_line

CODE = "import os, sys, runpy; import hermes_bootstrap; runpy.run_module('hermes_cli.main', run_name='__main__')"
# What every gateway does before it says that it runs.
LOCK = """
import fcntl, json, os
home = os.path.dirname(path)
lock = open(home + "/gateway.lock", "w"); fcntl.flock(lock, fcntl.LOCK_EX)
lock.write(json.dumps({"pid": os.getpid()})); lock.flush()
"""


@pytest.mark.parametrize(
    ("argv", "is_hermes", "is_service"),
    [
        (["/v/bin/python3", "/v/bin/hermes", "gateway", "run", "--replace"], True, True),
        (["python", "-m", "hermes_cli.main", "--profile", "work", "gateway", "run"], True, True),
        (["python3.14", "-I", "-c", CODE, "--profile", "work", "gateway", "run"], True, True),
        (["python", "-P", "-s", "-c", CODE, "dashboard"], True, True),
        (["python", "-I", "-B", "-m", "hermes_cli.main", "gateway", "run"], True, True),
        (["python", "-I", "-c", *CODE.split(), "gateway", "run"], True, True),
        (["python", "-I", "-c", CODE, "chat"], True, False),
        (["python", "-c", "print(1)", "gateway", "run"], False, False),
        (["sh", "-c", "python -m hermes_cli.main gateway run"], False, False),
    ],
)
def test_command_lines(argv, is_hermes, is_service):
    process = Process(1, 0, "hermes", argv, None, False)
    assert (launches.runs_hermes(argv), launches.is_service(process)) == (is_hermes, is_service)


@contextmanager
def gateway_that(store, code, **state):
    with holding(store, f"{LOCK}\n{code}") as child:
        (store.parent / "gateway_state.json").write_text(
            json.dumps({"pid": child.pid, "gateway_state": "running", **state})
        )
        yield child


def quick(store, controls=None):
    return probe.probe(discovery.store_at(str(store), Wanted(python=sys.executable)), probe.QUICK, controls=controls)


@pytest.mark.parametrize(
    ("code", "state", "reason"),
    [
        (CONNECTION, {}, None),
        (CONNECTION, {"session_store": {"status": "ok"}}, None),
        ("", {"gateway_state": "starting"}, None),
        ("", {"start_time": 1}, None),
        ("", {}, "it does not have the store open"),
        ("file = open(path)", {}, "it has the file open, but not its WAL"),
        (CONNECTION, {"session_store": {"status": "unavailable"}}, "it reports its store as unavailable"),
        (CONNECTION, {"session_store": {"status": "retrying"}, "served_profiles": ["default", "work"]}, None),
    ],
    ids=[
        "well",
        "says so",
        "starting",
        "an earlier one's state",
        "closed",
        "no WAL",
        "unavailable",
        "another profile's",
    ],
)
def test_the_evidence_that_a_gateway_lacks_its_store(store, code, state, reason):
    with gateway_that(store, code, **state):
        result = quick(store)
    assert [each["message"].partition("restarted: ")[2] for each in result["findings"]] == ([reason] if reason else [])
    assert result["verdict"] == ("stale_handles" if reason else "healthy")


def test_without_a_wal_only_the_log_of_this_very_gateway_can_tell(store):
    run_sql(store, "PRAGMA journal_mode = DELETE")
    log, line = store.parent / "logs" / "errors.log", "SQLite session store not available: file is not a database"
    append(log, log_line(line, at=time.time() - 5))
    with gateway_that(store, "file = open(path)"):
        assert quick(store)["verdict"] == "healthy"
        append(log, log_line(line))
        assert "it logged that it could not open the store" in quick(store)["summary"]


def test_the_watchdog_tells_of_it_though_no_log_does_and_says_when_it_is_over(store, watchdog):
    with gateway_that(store, ""):
        (alert,) = watchdog.run("watch")
    assert (alert["severity"], alert["headline"]) == ("critical", "the gateway runs without its store")
    with gateway_that(store, CONNECTION):
        assert watchdog.events("watch", "health") == [("all_clear", "store")]


def test_a_gateway_that_nothing_could_restart_gets_an_advisory(store):
    def advisories(controls):
        return [each["check"] for each in quick(store, controls)["advisories"]]

    assert "unmanaged_gateway" not in advisories(None)
    with gateway_that(store, CONNECTION):
        assert "unmanaged_gateway" in advisories(None)
        assert "unmanaged_gateway" not in advisories(Controls((), "stop", "start"))


def test_nobody_is_told_to_close_a_gateway_that_nothing_could_restart(store):
    with gateway_that(store, CONNECTION):
        refused = statedb("reset", store, "--check", "--hermes-python", hermes_python()).stdout
    assert "It is a gateway" in refused and "Set --stop-command and --start-command" in refused
    assert "Close it" not in refused and "--end-foreign-holders" not in refused


@pytest.mark.slow
@pytest.mark.faces_hermes
def test_the_real_gateway_is_restarted_once_its_store_is_sound_again(host):
    write_config(host.home)
    control, variables = f"{hermes_python()} {TESTBED / 'gateway.py'}", {**os.environ, "HERMES_HOME": str(host.home)}
    host.stop_command, host.start_command = f"{control} stop", f"{control} start"
    sound, count = host.store.read_bytes(), column(host.store, "SELECT count(*) FROM messages")
    for sidecar in host.home.glob("state.db-*"):
        sidecar.unlink()
    # 0.19 keeps this file open, and a later Hermes would set it aside.
    host.store.write_bytes(sound[:100] + bytes(4000) + sound[4100:])
    subprocess.run(host.start_command, shell=True, env=variables, check=True)
    try:
        with host.store.open("r+b") as file:
            file.write(sound)
        inode = host.store.stat().st_ino
        result = host.recover()
        assert (result["outcome"], result["verdict"]) == ("recovered", "stale_handles"), result["msg"]
        host.assert_healthy()
    finally:
        subprocess.run(host.stop_command, shell=True, env=variables, check=True)
    assert host.store.stat().st_ino == inode and column(host.store, "SELECT count(*) FROM messages") == count
