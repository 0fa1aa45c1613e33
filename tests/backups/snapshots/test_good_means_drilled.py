"""A snapshot that counts as good passes its drill, also that of a database without tables."""

import shutil
import socket

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill, to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from tests.support.oddities import redefine, small_store
from tests.support.snapshots import store_at
from tests.support.stores import column, run_sql, statedb

pytestmark = pytest.mark.slow

NO_TABLES = "PRAGMA journal_mode = WAL; CREATE TABLE gone AS SELECT zeroblob(9000); DROP TABLE gone"


@pytest.fixture
def store(built_once, tmp_path):
    (tmp_path / "home").mkdir()
    return shutil.copy(small_store(built_once), tmp_path / "home" / "state.db")


def made_anew(path, script):
    path.unlink(missing_ok=True)
    run_sql(path, script)
    return store_at(path)


def problems(database):
    return [each["problem"] for each in drill.drill(database)["drills"]]


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE messages SET active = 0",
        "DELETE FROM sessions",
        "UPDATE sessions SET model = CAST(x'ff' AS TEXT)",
        "INSERT INTO state_meta VALUES ('fts_rebuild_high_water', 40), ('fts_rebuild_progress', 0);"
        "DELETE FROM messages_fts; DELETE FROM messages_fts_trigram",
    ],
)
def test_messages_that_hermes_does_not_show_fail_no_drill(store, script):
    run_sql(store, script)
    database = store_at(store)
    assert not take.snapshot(database)["suspect"]
    assert problems(database) == [None]


@pytest.mark.parametrize(
    ("script", "cause", "lean"),
    [
        ("UPDATE schema_version SET version = 'new'", "other than a number", False),
        (redefine("sessions", "archived INTEGER NOT NULL DEFAULT 0", "tenant INTEGER NOT NULL"), "'tenant'", True),
    ],
)
def test_a_store_that_hermes_cannot_write_gets_no_snapshot(store, script, cause, lean):
    run_sql(store, script)
    with pytest.raises(take.StatedbError, match=cause):
        take.snapshot(store_at(store), lean=lean)


@pytest.mark.parametrize(
    ("name", "script"),
    [("state.db", NO_TABLES), ("state.db", "CREATE TABLE schema_version (version)"), ("kanban.db", NO_TABLES)],
)
def test_a_database_that_has_not_begun_is_healthy_and_comes_back_as_it_is(store, tmp_path, name, script):
    database = made_anew(store.parent / name, script)
    assert store_probe.examine(database, "full")["verdict"] == "healthy"
    assert not any(take.snapshot(database, lean=lean)["suspect"] for lean in (False, True))
    assert problems(database) == [None, None]
    restored = to_file.restore(database, "latest", str(tmp_path / "back.db"))["output"]
    names = "SELECT name FROM sqlite_master"
    assert column(restored, names) == column(database.path, names)


def test_a_store_that_had_a_history_is_wiped_without_its_tables(store):
    take.snapshot(store_at(store))
    database = made_anew(store, NO_TABLES)
    assert store_probe.examine(database, "full")["verdict"] == "wiped"
    assert take.snapshot(database)["suspect"]


def test_a_rollback_to_a_store_without_tables_says_why_it_refuses(store):
    made_anew(store, NO_TABLES)
    assert statedb("reset", store, "--confirm", socket.gethostname()).returncode == 0
    assert "it has no table of messages" in statedb("rollback", store).stdout
