"""One gateway for several profiles, Hermes' repair locks, and the scheduled jobs."""

import shutil
import subprocess
import threading

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import repair_locks

from testbed import incident
from testbed.hermes import TESTBED, hermes_python, write_config
from tests.support.holders import holding
from tests.support.host import wait_for
from tests.support.stores import STATEDB, destroy, statedb, tree
from tests.support.watchdog import Watchdog

REPAIRING = "import fcntl; lock = open(path + '.repair.lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"


@pytest.fixture
def work(host):
    (host.home / "profiles" / "work").mkdir(parents=True)
    return shutil.copy(host.store, host.home / "profiles" / "work" / "state.db")


def test_the_real_gateway_is_stopped_once_for_all_its_profiles(host, work):
    for store in (host.store, work):
        write_config(store.parent, gateway={"multiplex_profiles": True})
        incident.damage(store, tables=["session_model_usage"], trigram_pages=0)
    gateway, stops = f"{hermes_python()} {TESTBED}/gateway.py", host.outside / "stops"
    host.stop_command, host.start_command = f'echo "$HERMES_HOME" >> {stops}; {gateway} stop', f"{gateway} start"
    environment = {"HERMES_HOME": str(host.home)}
    subprocess.run(host.start_command, shell=True, env=environment, check=True)
    try:
        wait_for(lambda: '"work"' in (host.home / "gateway_state.json").read_text())
        run = host.play("recover", statedb_accept_loss="yes")
        assert run.returncode == 0 and run.stdout.count("Recovered: /") == 2, run.stdout
        assert stops.read_text() == f"{host.home}\n" and run.stdout.count("(the stop and start commands)") == 2
        assert [statedb("probe", store).returncode for store in (host.store, work)] == [0, 0]
    finally:
        subprocess.run(f"{gateway} stop", shell=True, env=environment, check=True)


def test_a_process_is_not_stopped_while_it_holds_another_profiles_deleted_wal(host, work):
    host.damage_unseen()
    both = (
        f"import sqlite3; dbs = [sqlite3.connect(each) for each in (path, {str(work)!r})]; [db.execute('SELECT * "
        "FROM sessions') for db in dbs]"
    )
    with holding(host.store, both, start_new_session=True) as process:
        work.with_name("state.db-wal").unlink()
        result = host.recover()
        assert (
            result["outcome"] == "refused"
            and "deleted files of profile work" in result["msg"]
            and process.poll() is None
        )


def test_a_repair_by_hermes_is_not_cut_short(host):
    """The locks are those of releases after 0.19, so a stand-in takes them."""
    host.damage_unseen()
    host.start()
    with holding(host.store, REPAIRING):
        assert "Hermes is repairing" in host.prepare()["msg"]
    prepared = host.prepare()
    with holding(host.store, REPAIRING):
        assert "Hermes is repairing" in host.commit(prepared)["msg"] and len(host.pids) == 1
    host.start_command = f'flock --nonblock "$HERMES_HOME/state.db.repair.lock" true && {host.start_command}'
    assert host.recover()["outcome"] == "recovered"


def test_the_swap_waits_for_a_repair_that_began_at_the_stop(host):
    host.damage_unseen()
    host.start()
    taken, inode = host.outside / "inode-at-the-end", host.store.stat().st_ino
    repair = f"touch {taken}; sleep 2; stat -c %i {host.store} > {taken}"
    host.stop_command += (
        f"; flock {host.store}{repair_locks.SUFFIXES[1]} sh -c '{repair}' & until [ -e {taken} ]; do sleep 0.1; done"
    )
    assert host.recover()["outcome"] == "recovered"
    assert int(taken.read_text()) == inode != host.store.stat().st_ino


def test_a_job_gives_way_to_an_operator_and_is_told_who(host, receiver, tmp_path):
    python, began = tmp_path / "python3", tmp_path / "began"
    python.write_text(f"#!/bin/sh\ntouch {began}\nexec sleep 999\n")
    python.chmod(0o755)
    watchdog = Watchdog(host.home, receiver)
    watchdog.config.hermes_python = str(python)
    destroy(host.store, tree(host.store, "gateway_routing").pages)
    with subprocess.Popen(
        [STATEDB, "run", "health", "--config", watchdog.save()], stdout=subprocess.PIPE, text=True
    ) as job:
        ender = threading.Timer(120, job.kill)
        ender.start()
        wait_for(began.exists)
        assert host.recover()["outcome"] == "recovered"
        assert "a recovery is at work on it (started by" in job.communicate()[0]
        ender.cancel()
    assert not receiver.accepted
