"""Proving that snapshots can be restored."""

from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import image
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed.host_state import snapshots_of
from tests.support.snapshots import plant, snapshot, store_at
from tests.support.stores import digests, run_sql, statedb


@pytest.mark.slow
def test_a_drill_tries_both_kinds_and_leaves_nothing(store):
    with pytest.raises(StatedbError, match="holds no good snapshot"):
        drill.drill(store_at(store))
    full, lean = snapshot(store), snapshot(store, lean=True)
    before = digests(store.parent)
    result = drill.drill(store_at(store))
    assert [(each["snapshot"], each["problem"]) for each in result["drills"]] == [
        (full["snapshot"], None),
        (lean["snapshot"], None),
    ]
    assert result["passed"] and digests(store.parent) == before
    Path(lean["snapshot"]).write_bytes(b"spoiled")
    run = statedb("drill", store)
    assert run.returncode == 2 and "passed: " in run.stdout and "does not match its checksum" in run.stdout


def test_a_drill_fails_a_snapshot_in_which_hermes_finds_nothing(store, tmp_path):
    counts = snapshot(store)["counts"]
    run_sql(store, "DELETE FROM messages_fts; DELETE FROM messages_fts_trigram")
    image.pack(str(store), str(tmp_path / "packed"))
    plant(
        snapshots_of(store.parent),
        "x",
        hours=0,
        store=store,
        content=(tmp_path / "packed").read_bytes(),
        counts=counts,
    )
    assert "search finds none" in drill.drill(store_at(store))["drills"][0]["problem"]
