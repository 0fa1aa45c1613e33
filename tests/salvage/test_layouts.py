"""Stores of every shape: other releases, upgraded ones, and other geometries."""

import gzip
import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import tables

from testbed import damage, external_layout, incident, judge, pages
from testbed.hermes import fill
from testbed.scene import Scene
from tests.support.judging import salvaged_and_judged
from tests.support.oddities import examined
from tests.support.stores import column, destroy, query, run_sql, salvage, tree

EXTRA = os.environ.get("STATEDB_EXTRA_STORES")
EXTRA_STORES = sorted(path for name in ("*.db", "*.db.gz") if EXTRA for path in Path(EXTRA).glob(name))
LEDGER = """
CREATE TABLE session_admissions (seq INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT);
CREATE TABLE worker_executions (execution_id TEXT PRIMARY KEY, seq INTEGER
    REFERENCES session_admissions ON DELETE RESTRICT);
CREATE TABLE worker_receipts (execution_id TEXT REFERENCES worker_executions, sequence INTEGER,
    PRIMARY KEY (execution_id, sequence));
INSERT INTO session_admissions VALUES (1, 's'); INSERT INTO worker_executions VALUES ('e', 1);
INSERT INTO worker_receipts VALUES ('e', 1);
"""


def definitions(store):
    return sorted(query(store, "SELECT type, name, sql FROM sqlite_master"), key=repr)


def without_bookkeeping(rows):
    rows["state_meta"] = {key: row for key, row in rows["state_meta"].items() if key != ("fts_optimize_available",)}
    return rows


def assert_search_follows_every_change(store):
    run_sql(
        store,
        """
        INSERT INTO messages (session_id, role, content, timestamp)
            SELECT session_id, role, content, timestamp FROM messages LIMIT 60;
        UPDATE messages SET content = 'the changed text' WHERE id % 9 = 0;
        UPDATE messages SET token_count = 1 WHERE id % 11 = 0;
        DELETE FROM messages WHERE id % 13 = 0;
        """,
    )
    assert examined(store, as_hermes=True)["findings"] == []


@pytest.fixture(params=["inline", "external", *EXTRA_STORES], ids=lambda each: getattr(each, "name", each))
def any_store(request, tmp_path):
    source = request.param if isinstance(request.param, Path) else request.getfixturevalue(request.param).newest
    path = tmp_path / "state.db"
    path.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    return path


def test_rows_schema_counters_and_identity_survive_the_incident(any_store, tmp_path):
    original = shutil.copy(any_store, tmp_path / "original.db")
    incident.damage(any_store, tables=["sessions", "messages"])
    output, report = salvage(any_store)
    assert judge.read_rows(output) == without_bookkeeping(judge.read_rows(original)) and report["complete"]
    assert definitions(output) == definitions(original)
    for statement in (
        "SELECT * FROM sqlite_sequence ORDER BY name",
        "PRAGMA application_id",
        "PRAGMA journal_mode",
        "PRAGMA page_size",
    ):
        assert query(output, statement) == query(original, statement)
    assert_search_follows_every_change(output)


def test_stale_search_gets_triggers_again_and_its_bookkeeping_is_reset(any_store):
    layout = query(
        any_store, "SELECT sql FROM sqlite_master WHERE name IN ('messages_fts', 'messages_fts_trigram') ORDER BY name"
    )
    version = "SELECT value FROM state_meta WHERE key = 'fts_storage_version'"
    external_layout.mark_stale(any_store)
    run_sql(
        any_store,
        "INSERT INTO state_meta VALUES ('fts_rebuild_high_water', 9999), ('fts_rebuild_progress', 3), "
        "('fts_cjk_stale', 1)",
    )
    output, report = salvage(any_store)
    assert report["complete"] and column(output, version) == column(any_store, version)
    assert column(output, "SELECT key FROM state_meta WHERE key GLOB 'fts_*' AND key != 'fts_storage_version'") == []
    assert (
        query(
            output, "SELECT sql FROM sqlite_master WHERE name IN ('messages_fts', 'messages_fts_trigram') ORDER BY name"
        )
        == layout
    )
    assert_search_follows_every_change(output)


@pytest.fixture
def upgraded(built_once, tmp_path):
    """A store of the first release's columns, and the same after Hermes has added the rest."""
    folder = built_once("upgraded", upgrade)
    return [shutil.copy(folder / name, tmp_path / name) for name in ("older.db", "state.db")]


def upgrade(folder):
    store = folder / "state.db"
    fill(store.parent, sessions=20, messages=200)
    late = {
        "messages": ("effect_disposition", "platform_message_id", "observed", "active", "compacted", "api_content"),
        "sessions": (
            "session_key",
            "chat_id",
            "chat_type",
            "thread_id",
            "display_name",
            "origin_json",
            "expiry_finalized",
            "cwd",
            "git_branch",
            "git_repo_root",
            "compression_failure_cooldown_until",
            "compression_failure_error",
            "compression_fallback_streak",
            "profile_name",
            "rewind_count",
            "archived",
        ),
    }
    indexes = (
        "messages_platform_msg_id",
        "messages_session_active",
        "messages_active_null",
        "sessions_session_key",
        "sessions_gateway_peer",
    )
    drops = [f"DROP INDEX idx_{name}" for name in indexes] + [
        f"ALTER TABLE {table} DROP {name}" for table in late for name in late[table]
    ]
    run_sql(store, ";".join([*drops, "VACUUM"]))
    shutil.copy(store, folder / "older.db")
    fill(store.parent, sessions=26, messages=300)


def test_short_rows_and_an_older_copy_on_an_older_schema(upgraded):
    older, store = upgraded
    truth = judge.read_rows(store)
    assert column(store, "SELECT name FROM pragma_table_info('messages')")[7] == "timestamp"
    destroy(store, [*tree(store, "messages").leaves[:9], *tree(store, "messages").interior])
    output, report = salvage(store, older)
    assert judge.read_rows(output) == truth and report["complete"]


@pytest.mark.parametrize("with_older", [False, True])
def test_an_upgraded_store_that_lost_its_schema_is_read_in_its_own_column_order(upgraded, with_older):
    older, store = upgraded
    truth = judge.read_rows(store)
    destroy(store, tree_of_schema(store))
    output, _ = salvage(store, *[older] * with_older, with_hermes=True)
    found = judge.read_rows(output)
    assert (found["messages"], found["sessions"]) == (truth["messages"], truth["sessions"])


def tree_of_schema(store):
    with open(store, "rb") as file:
        return pages.read_tree(file, 4096, 1).pages


@pytest.mark.parametrize(
    "pragmas",
    ["PRAGMA page_size = 512; PRAGMA auto_vacuum = INCREMENTAL", "PRAGMA page_size = 65536; PRAGMA auto_vacuum = FULL"],
)
@pytest.mark.parametrize("kind", ["header overwritten", "root scrambled", "leaf half written"])
def test_other_page_sizes_and_auto_vacuum(history_of, tmp_path, pragmas, kind):
    scene = Scene(history_of(pragmas.split()[3].strip(";"), pragmas=pragmas, messages=300), tmp_path, 1)
    damage.KINDS[kind].apply(scene)
    scene.save()
    judgement, _ = salvaged_and_judged(scene, with_older=True)
    assert (judgement.missed, judgement.unmarked, judgement.wrong) == ([], [], [])


@pytest.mark.parametrize("external", [False, True])
def test_a_store_in_utf_16(tmp_path, external):
    store = tmp_path / "state.db"
    run_sql(store, "PRAGMA encoding = 'UTF-16le'; CREATE TABLE first (x)")
    fill(tmp_path, sessions=12, messages=150)
    if external:
        external_layout.convert(store)
    truth = judge.read_rows(store)
    assert examined(store, as_hermes=True)["findings"] == []
    destroy(store, [tree(store, "messages").interior[0], 1])
    output, report = salvage(store)
    assert judge.read_rows(output) == truth and report["complete"]
    assert column(output, "PRAGMA encoding") == ["UTF-16le"]


def test_leases_are_dropped_and_the_report_says_so(store):
    run_sql(store, "INSERT INTO compression_locks VALUES ('s', 'a process long gone', 1, 2)")
    output, report = salvage(store)
    assert query(output, "SELECT * FROM compression_locks") == [] and report["complete"]
    assert "leases" in report["tables"]["compression_locks"]["dropped"]


def test_the_work_ledger_is_kept_whole_or_not_at_all(store, tmp_path):
    run_sql(store, LEDGER)
    counts = "SELECT " + ", ".join(
        f"(SELECT count(*) FROM {name})" for name in sorted(tables.LEDGER - {"runtime_epoch"})
    )
    older = shutil.copy(store, tmp_path / "older.db")
    assert query(salvage(store)[0], counts) == [(1, 1, 1)]
    destroy(store, tree(store, "worker_receipts").pages)
    output, report = salvage(store, older)
    assert query(output, counts) == [(0, 0, 0)] and not report["complete"]
    assert "whole or not at all" in report["tables"]["worker_executions"]["dropped"]
    assert column(report["quarantine"], "SELECT count(*) FROM quarantine") == [2]


def test_an_index_whose_tokenizer_is_missing_is_left_for_hermes(store):
    run_sql(
        store,
        """
        CREATE VIRTUAL TABLE messages_fts_cjk USING fts5(content);
        CREATE TRIGGER messages_fts_cjk_insert AFTER INSERT ON messages
            BEGIN INSERT INTO messages_fts_cjk VALUES (new.content); END;
        CREATE TABLE fts_v22_trash_data (x);
        PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, 'content', 'content, tokenize=cjk_unicode61')
            WHERE name = 'messages_fts_cjk';
        """,
    )
    assert examined(store, as_hermes=True)["findings"] == []
    output, report = salvage(store)
    assert report["complete"] and "messages_fts_cjk was left out" in report["notes"][0]
    assert not query(output, "SELECT 1 FROM sqlite_master WHERE name GLOB '*cjk*' OR name GLOB '*trash*'")


def test_triggers_that_index_less_than_the_content_table_holds(store):
    """Storage version 2: a plain rebuild would index text that the delete trigger never takes out."""
    cut = "iif({0}.role = 'tool', substr({0}.content, 1, 100), {0}.content)".format
    add, drop = (
        f"INSERT INTO messages_fts (rowid, content) VALUES (new.id, {cut('new')});",
        f"INSERT INTO messages_fts (messages_fts, rowid, content) VALUES ('delete', old.id, {cut('old')});",
    )
    run_sql(
        store,
        f"""
        DROP TABLE messages_fts; DROP TRIGGER messages_fts_insert; DROP TRIGGER messages_fts_delete;
        DROP TRIGGER messages_fts_update;
        CREATE VIRTUAL TABLE messages_fts USING fts5(content, content='messages', content_rowid='id');
        INSERT INTO messages_fts (rowid, content) SELECT id, {cut("messages")} FROM messages;
        CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages BEGIN {add} END;
        CREATE TRIGGER messages_fts_delete AFTER DELETE ON messages BEGIN {drop} END;
        CREATE TRIGGER messages_fts_update AFTER UPDATE ON messages BEGIN {drop} {add} END;
        """,
    )
    assert examined(store, as_hermes=True)["findings"] == []
    output, _ = salvage(store)
    run_sql(output, "DELETE FROM messages")
    assert query(output, "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'bytes'") == []
