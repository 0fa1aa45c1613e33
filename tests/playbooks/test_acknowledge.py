"""statedb_acknowledge, for health.yml and through the watchdogs."""

import json

from tests.support.stores import run_sql, statedb

ADVISORY = "Hermes is configured for WAL"


def test_from_the_inventory_and_on_the_host(host, tmp_path):
    store = host.home / "state.db"
    run_sql(store, "PRAGMA journal_mode = DELETE")
    assert ADVISORY in statedb("probe", store).stdout
    quiet = host.play("health", statedb_depth="quick", statedb_acknowledge=["journal_mode"])
    assert quiet.returncode == 0 and ADVISORY not in quiet.stdout
    refused = host.play("health", statedb_acknowledge=["journal"])
    assert refused.returncode and "Choose from damaged_archive, fenced, filesystem" in " ".join(refused.stdout.split())
    jobs = {"statedb_scheduler": "none", "statedb_watchdog_dir": str(tmp_path / "jobs")}
    assert host.play("watchdogs", **jobs, statedb_acknowledge=["journal_mode"]).returncode == 0
    assert ADVISORY not in statedb("probe", host.home, "--all-profiles").stdout
    assert json.loads(statedb("probe", store, "--json").stdout)["acknowledged"] == ["journal_mode"]
    typo = statedb("protect", host.home, "--acknowledge", "damaged")
    assert typo.returncode and "a fault cannot be acknowledged" in typo.stderr
