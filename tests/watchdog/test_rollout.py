"""The rules of a rollout, without Ansible. tests/playbooks has the way through the role."""

import os
import subprocess
import threading

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.deploy import deploy

from testbed.hermes import hermes_python
from testbed.host_state import snapshots_of
from tests.support.host import wait_for
from tests.support.snapshots import names


@pytest.fixture
def roll_out(store, tmp_path):
    def call(**given):
        options = {
            **dict.fromkeys(("hermes_user", "host_name", "metrics_dir", "snapshot_dir", "work_dir", "offsite")),
            **{name: [] for name in ("profiles", "services", "health_ignore", "offsite_exclude")},
            "state": "present",
            "test_alert": False,
            "hermes_home": str(store.parent),
            "hermes_python": str(hermes_python()),
            "playbook_command": "ansible-playbook",
            "scheduler": "none",
            "watchdog_dir": str(tmp_path / "jobs"),
            "disk_reserve": "1MB",
        }
        return deploy.deploy({**options, **given}, main.__name__, dry_run=False)[0]

    return call


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"metrics_dir": "/nowhere"}, "statedb_metrics_dir is /nowhere"),
        ({"heal": "lossless", "scheduler": "hermes"}, "could not finish a healing. Set statedb_scheduler to cron or"),
        ({"heal": "lossless", "stop_command": "true"}, "Only one of statedb_stop_command and"),
    ],
)
def test_a_setting_that_cannot_work_changes_nothing(roll_out, tmp_path, given, words):
    with pytest.raises(StatedbError, match=words):
        roll_out(**given)
    assert not (tmp_path / "jobs").exists()


@pytest.mark.slow
def test_a_removal_waits_for_a_run_and_keeps_the_snapshots(roll_out, store, tmp_path):
    metrics = tmp_path / "metrics"
    metrics.mkdir()
    program = roll_out(metrics_dir=str(metrics))["program"]
    folder = os.path.dirname(program)
    removal = threading.Thread(target=roll_out, kwargs={"state": "absent"})

    def is_running():
        with locks.on_folder(folder, patience=0) as is_alone:
            return not is_alone

    with locks.held(os.path.join(folder, "memory.lock")):
        run = subprocess.Popen([program, "run", "snapshot"], stdout=subprocess.DEVNULL)
        wait_for(is_running)
        removal.start()
        removal.join(3)
        was_kept = os.path.exists(program)
    status = run.wait()
    removal.join()

    assert was_kept and status == 0 and len(names(snapshots_of(store.parent))) == 1
    assert not os.path.exists(folder) and not os.listdir(metrics)
