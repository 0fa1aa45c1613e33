"""Incident folders expire without a person, and one wrong clock expires nothing."""

import time
from datetime import datetime, timezone
from pathlib import Path
from unittest import mock

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import inputs, journal, retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import END, REPLACED, REPORT, Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.report import report as reports
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import incident_expiry, notify, profiles

from tests.support.snapshots import store_at

TODAY = time.time()


def incident(store, day=0, **facts):
    """Returns the folder of its old store."""
    at = datetime.fromtimestamp(TODAY + day * 86400, timezone.utc).isoformat()
    with mock.patch.object(journal, "now", lambda: at):
        made = Journal.begin(store_at(store), verdict="damaged")
        made.step(END, **{"outcome": "recovered", "installed": True, **facts})
    files.write_json(made.path(REPORT), {**reports.of_copy(str(store), {}, verified=True), "complete": True})
    Path(made.path(REPLACED)).mkdir()
    return Path(made.path(REPLACED))


def run_on(watchdog, *days):
    for day in days:
        with mock.patch.object(time, "time", lambda day=day: TODAY + day * 86400):
            assert incident_expiry.run(profiles.find(watchdog.loaded)[0]) == []


def maintenance(store):
    result = {"summary": [], "changed": False}
    retention.prune(store_at(store), result, dry_run=False)
    return " ".join(result["summary"])


def test_the_last_one_stays_longer_and_then_a_rollback_says_why_it_cannot(watchdog, store):
    first, last = incident(store), incident(store)
    run_on(watchdog, 6, 8)
    assert first.exists()
    run_on(watchdog, 9.1, 29, 31)
    assert not first.parent.exists() and last.exists()
    run_on(watchdog, 32.1)
    assert not last.exists()
    with pytest.raises(StatedbError, match="has expired"):
        inputs.named(store_at(store), Settings(operation="rollback"))


def test_single_runs_with_a_wrong_clock_expire_nothing(watchdog, store):
    run_on(watchdog, -1)
    misdated, other = incident(store, -400), incident(store)
    run_on(watchdog, 0, 400, 1.1, 402, 2.2, -400, 3.3, 4.4)
    assert misdated.exists() and other.exists()


def test_the_order_is_that_of_the_runs_and_maintenance_distrusts_a_date_that_goes_back(store):
    made = [incident(store, day) for day in (-3, -400, 0)]
    assert [each.folder for each in Journal.all(store_at(store))] == [str(each.parent) for each in made]
    assert "Removed" not in maintenance(store) + maintenance(store) and all(each.exists() for each in made)


def test_one_that_must_stay_is_named_by_maintenance_and_once_by_the_jobs(watchdog, store):
    failed = incident(store, -40, outcome="failed")
    said = f"{failed.parent} holds conversations"
    assert said in maintenance(store) and "because its run failed" in maintenance(store)
    (notice,) = watchdog.run("health")
    run_on(watchdog, 1.1, 2.2)
    notify.send_alerts(watchdog.loaded)
    assert said in notice["text"] and len(watchdog.receiver.accepted) == 1 and failed.exists()


def test_one_that_is_dated_in_the_future_expires_too(watchdog, store):
    folder = incident(store, 4000)
    run_on(watchdog, 0, 29, 31)
    assert folder.exists()
    run_on(watchdog, 32.1)
    assert not folder.exists()


def test_maintenance_with_a_wrong_clock_leaves_what_a_rollback_needs(store):
    folder = incident(store, -40)
    assert "goes when a run a day later agrees" in maintenance(store) and folder.exists()
    with mock.patch.object(time, "time", lambda: TODAY + 2 * 86400):
        assert "Removed" in maintenance(store) and not folder.exists()
