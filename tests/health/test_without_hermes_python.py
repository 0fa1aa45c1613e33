"""What follows from a verdict that was reached with a SQLite that is not known to be Hermes' own."""

import json
import shutil
import subprocess
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take as increments
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.discovery import store_at
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import plan, store_probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed.host_state import snapshots_of
from tests.health.test_other_sqlite import INDEXED_OTHERWISE, ZEROED
from tests.support.oddities import contents, small_store
from tests.support.stores import STATEDB, run_sql
from tests.support.watchdog import Watchdog


@pytest.fixture
def store(built_once, tmp_path):
    (tmp_path / "home").mkdir()
    return shutil.copy(small_store(built_once), tmp_path / "home" / "state.db")


def statedb(*arguments):
    return subprocess.run([STATEDB, *arguments, "--hermes-python", sys.executable], capture_output=True, text=True)


def without_hermes(path):
    store = store_at(str(path), Wanted(python=sys.executable))
    assert not store.runtime.is_hermes
    return store


@pytest.mark.slow
def test_a_broken_index_is_found_and_healed(store):
    run_sql(store, ZEROED)
    before = contents(store)["messages"]
    done = statedb("probe", store, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "search_damaged")
    done = statedb("heal", store)
    assert done.returncode == 0 and "Hermes' own code was not tried" in done.stdout
    assert statedb("probe", store).returncode == 0 and contents(store)["messages"] == before


@pytest.mark.slow
def test_a_doubt_stops_a_recovery_and_a_compaction_but_no_copy_and_no_restore(store):
    run_sql(store, INDEXED_OTHERWISE)
    found = without_hermes(store)
    assert increments.increment(found)["snapshot"] and take.snapshot(found)["changed"]
    for operation in ("recover", "compact"):
        planned = plan.make(found, Settings(operation=operation))
        assert (planned["verdict"], planned["refusal_codes"]) == ("unknown", ["no_interpreter"])
    for operation in ("restore", "reset"):
        assert plan.make(found, Settings(operation=operation, restore_from="latest"))["refusals"] == []


def test_the_watchdogs_warn_of_a_doubt_and_go_on_saving(store, receiver):
    run_sql(store, INDEXED_OTHERWISE)
    watchdog = Watchdog(store.parent, receiver)
    watchdog.config.hermes_python = sys.executable
    (alert,) = watchdog.run("health", "snapshot")
    assert (alert["severity"], alert["headline"]) == ("warning", "the store may have a fault")
    assert "Name the interpreter" in alert["evidence"][0]
    assert len(list(snapshots_of(store.parent).glob("*.gz"))) == 1
    assert watchdog.run("watch", "health") == []


def test_increments_that_cannot_be_read_are_not_healthy(store):
    snapshots_of(store.parent).mkdir(parents=True)
    (snapshots_of(store.parent) / "increments").symlink_to("increments")
    result = store_probe.examine(without_hermes(store), "quick")
    assert [(each["verdict"], each["check"]) for each in result["findings"]] == [("unknown", "increments")]
