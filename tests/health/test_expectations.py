"""A store against what the installed Hermes and its configuration expect."""

import shutil
import sys
from functools import partial

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import environment, expectations, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import installed, runtime, selftest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts, disk
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import build
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import STAGED
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations.request import BuildRequest

from tests.support.oddities import redefine, small_store
from tests.support.snapshots import store_at
from tests.support.stores import column, digests, run_sql

DELETE = "database:\n  journal_mode: delete\n"
BEFORE_THE_UPGRADE = "ALTER TABLE sessions DROP COLUMN archived; DROP TABLE gateway_routing"
HIDDEN = (
    redefine("messages", "active INTEGER NOT NULL DEFAULT 1", "active INTEGER") + "UPDATE messages SET active = NULL"
)


@pytest.fixture
def store(built_once, tmp_path):
    (tmp_path / "home").mkdir()
    return shutil.copy(small_store(built_once), tmp_path / "home" / "state.db")


@pytest.fixture
def later_hermes(monkeypatch):
    """One that reads the setting and avoids the WAL-reset bug, on a SQLite without that bug."""
    monkeypatch.setattr(selftest, "has_hermes", lambda: True)
    monkeypatch.setattr(installed, "reads_journal_mode", lambda: True)
    monkeypatch.setattr(installed, "avoids_wal_reset_bug", lambda: True)
    monkeypatch.setattr(environment, "has_wal_reset_bug", lambda _: False)


def compared(store, mode, config):
    run_sql(store, f"PRAGMA journal_mode = {mode}")
    (store.parent / "config.yaml").write_text(config)
    found, unchecked = expectations.compare(str(store), str(store.parent))
    return " ".join([*(each["message"] for each in found), *unchecked])


def warned(store, depth):
    result = probe.probe(store_at(store), depth)
    assert result["verdict"] == "healthy"
    ours = (expectations.JOURNAL_MODE, expectations.UNMIGRATED)
    return {each["check"]: each["message"] for each in result["advisories"] if each["check"] in ours}


@pytest.mark.parametrize(
    "config",
    [
        DELETE,
        "\ufeffdatabase:\r\n    # for NFS\r\n    'journal_mode' : \" DELETE\"  # not wal\r\n",
        "---\ndatabase: {busy: 1, journal_mode: Delete}",
        "shared: &shared\n  journal_mode: delete\ndatabase:\n  <<: *shared\n",
    ],
)
def test_the_setting_as_people_type_it(store, later_hermes, config):
    assert "set-journal-mode delete" in compared(store, "wal", config)
    assert compared(store, "delete", config) == ""


@pytest.mark.parametrize(
    "config",
    [
        "",
        "database: {journal_mode: WAL}",
        "database:\n  journal_mode:\n",
        "database:\n  # journal_mode: delete\n",
        "plugin:\n  database:\n    journal_mode: delete\n",
        "prompt: |\n  database:\n    journal_mode: delete\n",
        "- journal_mode",
    ],
)
def test_anything_else_means_wal(store, later_hermes, config):
    assert compared(store, "wal", config) == ""
    assert "Restart Hermes" in compared(store, "delete", config)


@pytest.mark.parametrize(
    ("value", "said"),
    [("off", "neither wal nor delete"), ("[hunter2", "not compared"), ("${MODE}", "not compared")],
)
def test_a_setting_that_gives_no_mode_is_told_and_not_quoted(store, later_hermes, value, said):
    text = compared(store, "wal", f"database:\n  journal_mode: {value}\n")
    assert said in text and value not in text


def test_an_administrators_setting_wins(store, later_hermes, tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_MANAGED_DIR", str(tmp_path))
    (tmp_path / "config.yaml").write_text(DELETE)
    assert compared(store, "delete", "database: {journal_mode: wal}") == ""


@pytest.mark.parametrize("reason", [(disk, "filesystem_type", "nfs4"), (environment, "has_wal_reset_bug", True)])
def test_hermes_own_fallback_is_no_drift(store, later_hermes, monkeypatch, reason):
    module, name, answer = reason
    monkeypatch.setattr(module, name, lambda _: answer)
    assert compared(store, "delete", "") == ""
    assert "neither wal nor delete" in compared(store, "delete", "database: {journal_mode: truncate}")
    assert "set-journal-mode" in compared(store, "wal", DELETE)


@pytest.mark.parametrize(
    ("config", "has_bug", "has_header", "mode"),
    [
        ("", False, False, "wal"),
        (DELETE, False, False, "delete"),
        (DELETE, False, True, "delete"),
        ("", True, False, "delete"),
        ("", True, True, "wal"),
    ],
)
def test_a_recovery_gives_the_intended_mode(
    store, later_hermes, tmp_path, monkeypatch, config, has_bug, has_header, mode
):
    monkeypatch.setattr(environment, "has_wal_reset_bug", lambda _: has_bug)
    monkeypatch.setattr(runtime, "here", partial(runtime.Runtime, accounts.current(), sys.executable))
    (store.parent / "config.yaml").write_text(config)
    if not has_header:
        store.write_bytes(bytes(100) + store.read_bytes()[100:])
    report = build.build(str(store), [str(store)], [], str(tmp_path), BuildRequest(home=str(store.parent)))
    assert report["verified"] and column(tmp_path / STAGED, "PRAGMA journal_mode") == [mode]


@pytest.mark.slow
def test_under_hermes_itself_a_probe_tells_the_drift_and_writes_nothing(store):
    assert warned(store, "quick") == {}
    (store.parent / "config.yaml").write_text(DELETE)
    before = digests(store.parent)
    assert "says delete" in warned(store, "quick")["journal_mode"]
    assert digests(store.parent) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "depth", "said"), [(BEFORE_THE_UPGRADE, "quick", "sessions.archived"), (HIDDEN, "full", "40 messages")]
)
def test_a_store_is_healthy_and_unmigrated_until_hermes_opens_it(store, script, depth, said):
    run_sql(store, script)
    assert said in warned(store, depth)["unmigrated"]
    store_at(store).runtime.in_home(str(store.parent)).call(selftest.create_store, path=str(store))
    assert warned(store, depth) == {}


@pytest.mark.slow
def test_a_store_of_a_later_release_is_not_unmigrated(store):
    run_sql(store, "ALTER TABLE sessions ADD later; CREATE TABLE later (a); UPDATE schema_version SET version = 99")
    assert warned(store, "full") == {}
