"""statedb_snapshot_dir and statedb_work_dir hold for the jobs, for knowing a wipe and for salvage."""

import os
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import candidates, choice
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from tests.support.stores import run_sql

pytestmark = pytest.mark.usefixtures("in_process")


def named(store, snapshot_dir=None):
    return options.store({"path": str(store), "hermes_python": sys.executable, "snapshot_dir": snapshot_dir})


@pytest.mark.slow
def test_snapshots_in_the_named_folder_and_beside_the_store_both_count(store, tmp_path):
    beside = take.snapshot(named(store))["snapshot"]
    run_sql(store, "UPDATE messages SET content = 'edited' WHERE id = 1")
    where = named(store, str(tmp_path / "elsewhere"))
    elsewhere = take.snapshot(where, lean=True)["snapshot"]
    assert os.path.dirname(elsewhere) == str(tmp_path / "elsewhere" / accounts.current().name / "default")

    assert elsewhere in candidates.of(where) and elsewhere not in candidates.of(named(store))
    assert [choice.choose(where, each).source for each in ("latest", os.path.basename(beside))] == [elsewhere, beside]
    os.unlink(beside)
    run_sql(store, "DELETE FROM messages; DELETE FROM sqlite_sequence")
    assert [store_probe.examine(each, "quick")["verdict"] for each in (where, named(store))] == ["wiped", "healthy"]


def test_a_name_that_both_folders_have_is_not_guessed_at(store, tmp_path):
    beside = take.snapshot(named(store), lean=True)["snapshot"]
    run_sql(store, "UPDATE messages SET content = 'edited' WHERE id = 1")
    where = named(store, str(tmp_path / "elsewhere"))
    taken = take.snapshot(where, lean=True)["snapshot"]
    name = os.path.basename(beside)
    elsewhere = os.path.join(os.path.dirname(taken), name)
    for suffix in ("", ".manifest.json"):
        os.rename(taken + suffix, elsewhere + suffix)

    with pytest.raises(StatedbError, match="Give the whole path") as refusal:
        choice.choose(where, name)

    assert beside in str(refusal.value) and elsewhere in str(refusal.value)
    assert [choice.choose(where, each).source for each in (beside, elsewhere)] == [beside, elsewhere]


@pytest.mark.slow
def test_the_jobs_use_both_folders(store, watchdog, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    watchdog.config.snapshot_dir, watchdog.config.work_dir = str(tmp_path / "elsewhere"), str(work)
    os.utime(work, (0, 0))

    assert watchdog.run("health") == watchdog.run("snapshot", "freshness") == []

    assert work.stat().st_mtime and not watchdog.snapshots.exists()
    assert len(list(tmp_path.glob("elsewhere/*/default/*.gz"))) == 1
    run_sql(store, "DELETE FROM messages; DELETE FROM sqlite_sequence")
    assert "wiped" in watchdog.run("watch")[0]["headline"]
