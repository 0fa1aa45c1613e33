"""Whatever was stopped is started again, and once."""

import json

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import services
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import processes
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import downtime


@pytest.fixture
def serving(host):
    host.damage_unseen()
    host.start()
    return host


def assert_one_hermes(host):
    host.wait_for_commits()
    assert [pid for pid in host.pids if processes.describe(pid)] == host.pids[1:2] == host.pids[1:]
    host.assert_no_commit_lost()


@pytest.mark.parametrize(("status", "outcome"), [(0, "recovered"), (1, "failed")])
def test_an_exit_long_after_the_stop_command(serving, monkeypatch, status, outcome):
    monkeypatch.setattr(downtime, "_EXIT_PATIENCE", 0.1)
    serving.stop_command = f"(sleep 1; {serving.stop_command}) & exit {status}"
    assert serving.recover()["outcome"] == outcome
    assert_one_hermes(serving)


def test_a_stop_command_that_hangs_is_ended(serving, monkeypatch):
    monkeypatch.setattr(services, "_COMMAND_TIMEOUT", 1)
    child = serving.outside / "child"
    serving.stop_command += f"; sleep 600 & echo $! >{child}; wait"
    result = serving.recover()
    assert result["outcome"] == "failed" and "statedb_stop_command did not end within 1 s" in result["msg"]
    assert not processes.describe(int(child.read_text()))
    assert_one_hermes(serving)


def test_an_exit_after_we_gave_up_is_noticed_and_the_next_run_starts_hermes(serving, monkeypatch):
    monkeypatch.setattr(downtime, "_SLOWEST_EXIT", 0.2)
    stop, serving.stop_command = serving.stop_command, "true"
    assert "If it exits after all, the next run starts it" in serving.recover()["msg"]
    serving.stop_command = stop
    serving.stop()

    monkeypatch.undo()
    assert serving.recover()["outcome"] == "recovered"

    serving.wait_for_commits()
    assert [pid for pid in serving.pids if processes.describe(pid)] == serving.pids[-1:]


def interrupted_after_the_swap(host, **stopped):
    host.damage_unseen()
    host.recover()
    path = host.incidents[0] / "journal.json"
    journal = json.loads(path.read_text())
    path.write_text(json.dumps({**journal, "state": "start", "services": {**journal["services"], **stopped}}))


@pytest.mark.parametrize(
    "stopped",
    [
        {"units": [{"name": "hermes-removed.service", "scope": "user"}]},
        pytest.param({"containers": [{"engine": "docker", "id": "1" * 64, "name": "removed"}]}, marks=pytest.mark.root),
    ],
    ids=["unit", "container"],
)
def test_a_resumed_run_fails_if_what_was_stopped_is_gone(host, stopped):
    interrupted_after_the_swap(host, **stopped)
    result = host.prepare()
    assert result["outcome"] == "failed" and "removed" in result["msg"] and "Hermes did not start" in result["msg"]


def test_a_resumed_run_waits_for_the_start_command(host):
    interrupted_after_the_swap(host, command_homes=[str(host.home)])
    commands, host.stop_command, host.start_command = (host.stop_command, host.start_command), None, None
    with pytest.raises(StatedbError, match="Hermes is still stopped"):
        host.prepare()
    host.stop_command, host.start_command = commands
    assert host.prepare()["outcome"] == "recovered"
    host.wait_for_commits()
