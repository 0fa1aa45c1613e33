"""The watchdogs tell the probe's warnings once, end them only on good evidence, and heed an acknowledgement."""

import shutil
import subprocess
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import advisories
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import BadSetting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import environment
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import sqlite_locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import runner

from testbed.hermes import hermes_python
from tests.support.growth import grow_for_days
from tests.support.holders import CONNECTION, holding
from tests.support.stores import run_sql
from tests.support.watchdog import Watchdog

LOCKLESS = f"{CONNECTION}; open(path).close(); open(path + '-shm').close()"
ALERT, OVER = [("alert", "advisory")], [("all_clear", "advisory")]


@pytest.fixture
def command(watchdog, capsys):
    def run(name, *more):
        settings = ["--config", str(watchdog.save()), "--hermes-python", str(hermes_python())]
        return main.main([name, str(watchdog.home), *settings, *more]), capsys.readouterr().out

    return run


def test_a_warning_is_in_an_alert_the_status_and_the_metrics(watchdog, store, command, tmp_path):
    watchdog.config.metrics_file = str(tmp_path / "statedb.prom")
    watchdog.run()
    with holding(store, LOCKLESS) as holder:
        (alert,) = watchdog.run("watch")
        assert f"pid {holder.pid}" in alert["text"] and "Restart the process" in alert["text"]
        assert watchdog.run() == []
        code, text = command("status")
        assert code == 1 and text.count(alert["headline"]) == 1
        assert 'check="lost_locks"} 1' in (tmp_path / "statedb.prom").read_text()
    assert watchdog.events("watch") == OVER and 'check="lost_locks"} 0' in (tmp_path / "statedb.prom").read_text()


def test_a_warning_that_comes_and_goes_is_one_alert(watchdog, store, monkeypatch):
    def later(seconds):
        at = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: at)
        return watchdog.events("watch", due=True)

    watchdog.config.quiet_period = 900
    events = []
    for _ in range(2):
        with holding(store, LOCKLESS):
            events += later(300)
        events += later(300)
    assert events == ALERT and runner.lanes_with_work(watchdog.loaded, ["watch"]) == []
    assert later(900) == OVER


def test_a_check_that_cannot_look_ends_no_warning(watchdog, store, monkeypatch):
    with holding(store, LOCKLESS):
        assert watchdog.events("watch") == ALERT
        monkeypatch.setattr(sqlite_locks, "_locks_are_shown", lambda _: False)
        assert watchdog.run("watch") == []


def test_lost_locks_that_cost_the_wal_end_with_the_fault(watchdog, store):
    watchdog.run()
    with holding(store, LOCKLESS):
        assert watchdog.events("watch") == ALERT
        subprocess.run([hermes_python(), "-c", f"path = {str(store)!r}; {CONNECTION}; db.close()"], check=True)
        assert watchdog.events("watch") == [("alert", "store")]
    assert watchdog.events("watch", "health") + watchdog.events("watch") == [("all_clear", "store")]


@pytest.mark.slow
@pytest.mark.parametrize("quick_above", ["1GB", "1kB"])
def test_the_health_job_compares_the_store_with_hermes(watchdog, store, quick_above):
    watchdog.configure(quick_above=quick_above)
    assert watchdog.run("health") == []
    run_sql(store, "PRAGMA journal_mode = DELETE")
    watchdog.age(3600, "health")
    (alert,) = watchdog.run("health", due=True)
    assert alert["problem"] == "advisory/journal_mode" and "Restart Hermes" in alert["text"]
    run_sql(store, "PRAGMA journal_mode = WAL")
    assert watchdog.events("health") == OVER


def test_growth_is_one_alert_and_is_not_over_when_its_history_is_gone(store, receiver, small_disk):
    watchdog = Watchdog(shutil.copytree(store.parent, small_disk / "home"), receiver)
    grow_for_days(watchdog.home / "state.db", 4, 10**6)
    (alert,) = watchdog.run("health")
    assert "too little room for a recovery in about" in alert["text"]
    shutil.rmtree(watchdog.snapshots)
    assert watchdog.run("health") == []


def test_what_cannot_be_changed_is_told_once_and_not_to_a_new_installation(watchdog, store, monkeypatch):
    monkeypatch.setattr(environment, "has_wal_reset_bug", lambda _: True)
    assert watchdog.run("health") == []
    shutil.copytree(store.parent, watchdog.home / "profiles" / "other", ignore=shutil.ignore_patterns("profiles"))
    monkeypatch.setattr(environment.disk, "filesystem_type", lambda _: "nfs4")
    (notice,) = watchdog.run("health")
    assert notice["event"] == "notice" and "add filesystem to " in notice["text"]
    assert watchdog.run("health") == [] and watchdog.memory.read()["problems"] == {}


def test_an_acknowledged_warning_goes_quiet_but_its_fault_does_not(watchdog, store, command):
    watchdog.run()
    with holding(store, LOCKLESS):
        assert watchdog.events("watch") == ALERT
        watchdog.config.acknowledged = ["lost_locks", "stale_handles"]
        assert watchdog.run("watch") == [] and watchdog.memory.read()["problems"] == {}
        assert "lost its locks" not in command("status")[1]
        store.with_name("state.db-wal").unlink()
        assert watchdog.events("watch") == [("alert", "store")]


@pytest.mark.parametrize(
    ("name", "why"), [("wal_reset", "cannot be ack"), ("went_back", "cannot be ack"), ("damaged", "a fault cannot")]
)
def test_only_an_advisory_can_be_acknowledged(name, why):
    with pytest.raises(BadSetting, match=f"{name}.*{why}.*Choose from .*filesystem, .*wal_reset_bug"):
        advisories.checked(["growth", name])
