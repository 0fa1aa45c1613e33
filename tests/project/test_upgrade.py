"""What release 0.1.0 left on a host. That release is taken from the git history, and really run."""

import json
import subprocess

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from testbed.hermes import hermes_python
from testbed.host_state import snapshots_of
from tests.support import releases
from tests.support.host import wait_for
from tests.support.snapshots import names
from tests.support.stores import column
from tests.support.watchdog import append, log_line

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released_module(built_once):
    return releases.modules_of("0.1.0", built_once)


def test_one_rollout_upgrades_the_watchdogs_and_they_keep_their_memory(
    released_module, host, receiver, tmp_path, capsys
):
    settings = {"scheduler": "none", "watchdog_dir": str(tmp_path / "jobs"), "disk_reserve": "1MB"}
    settings["alerts"] = [{"type": "webhook", "url": f"{receiver.url}/hook"}]
    program = released_module("statedb_watchdog", hermes_home=str(host.home), **settings)["program"]
    (memory,) = tmp_path.glob("jobs/*/memory.json")

    def statedb(*words):
        return subprocess.run([program, *words], capture_output=True, text=True)

    append(host.home / "logs" / "errors.log", log_line("file is not a database"))
    assert statedb("run").returncode == 2 and statedb("--version").returncode == 3
    before, snapshots = json.loads(memory.read_text()), names(host.home / "state-db-snapshots")
    assert main.main(["status", "--config", str(memory.with_name("config.json"))]) == 2
    assert f"statedb.pyz heal {host.home}" in capsys.readouterr().out

    rollout = host.play("watchdogs", **{f"statedb_{name}": value for name, value in settings.items()})

    assert rollout.returncode == 0 and statedb("--version").returncode == 0, rollout.stdout
    assert json.loads(memory.read_text()) == before
    assert statedb("run").returncode == 2
    after = json.loads(memory.read_text())
    assert [alert["event"] for alert in receiver.accepted] == ["alert"]
    assert after["problems"]["store/default"]["since"] == before["problems"]["store/default"]["since"]
    assert after["profiles"]["default"]["first_seen"] == before["profiles"]["default"]["first_seen"]
    assert len(snapshots) == 2 and names(snapshots_of(host.home)) == snapshots
    assert statedb("drill", host.home, "--hermes-python", hermes_python()).returncode == 0


@pytest.mark.parametrize("killed_at", ["stop", "start"])
def test_an_incident_that_it_left_unfinished_is_finished(released_module, host, killed_at):
    host.damage_unseen()
    host.start()
    # The command kills the process that runs it, and then the module, which would finish the work itself.
    kill = 'kill -9 "$(cut -d " " -f 4 /proc/$PPID/stat)" $PPID'
    commands = {"stop_command": host.stop_command, "start_command": kill}
    if killed_at == "stop":
        commands["stop_command"] += f"; {kill}"
    prepared = released_module("statedb_incident", path=str(host.store), **commands)
    assert released_module("statedb_incident", path=str(host.store), incident=prepared["incident"], **commands) is None
    wait_for(lambda: not host.is_running)
    journal = host.incidents[0] / "journal.json"
    assert json.loads(journal.read_text())["state"] == killed_at

    result = host.prepare()
    result = host.commit(result) if killed_at == "stop" else result

    assert result["outcome"] == "recovered", result["msg"]
    # Once it has ended, it may leave the home.
    (journal,) = (each / "journal.json" for each in host.incidents if each.name == journal.parent.name)
    assert json.loads(journal.read_text())["outcome"] == ("interrupted" if killed_at == "stop" else "recovered")
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert column(host.store, "PRAGMA integrity_check") == ["ok"]
