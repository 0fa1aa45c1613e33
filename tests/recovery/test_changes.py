"""Carrying changes from one store to another: for a catch-up, a rollback and a union."""

import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.diff import by_page
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.database import Database
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import PageFile

from testbed import external_layout
from tests.support.puppets import say
from tests.support.snapshots import snapshot
from tests.support.stores import column, destroy, query, run_sql, salvage, statedb, tree

pytestmark = pytest.mark.slow

ODD = "'a' || CAST(zeroblob(40) AS TEXT) || 'b'"


def message(content, at):
    return (
        "INSERT INTO messages (session_id, role, content, timestamp) "
        f"VALUES ('puppet', 'user', {content}, {1_790_000_000 + at});"
    )


def compaction(number):
    """As Hermes does it: all is hidden, and the last turn is stored again behind a summary."""
    hide = "UPDATE messages SET active = 0 WHERE session_id = 'puppet';"
    return hide + message(f"'summary {number}'", number) + message("'tail'", 0)


def test_a_made_up_id_counter_does_not_come_back_at_the_catch_up(host):
    (highest,) = column(host.store, "SELECT max(id) FROM messages")
    run_sql(host.store, f"UPDATE sqlite_sequence SET seq = {2**63 - 1} WHERE name = 'messages'")
    assert host.recover()["outcome"] == "recovered"
    assert highest <= column(host.store, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'")[0] < highest + 9
    host.assert_healthy()


def test_an_edit_deep_in_a_long_value_under_a_destroyed_root(host):
    run_sql(host.store, "UPDATE sessions SET system_prompt = printf('%.20000c', 'x')")
    chosen = column(host.store, "SELECT rowid FROM sessions ORDER BY rowid")[4]
    root, sound = tree(host.store, "sessions").interior[0], host.store.read_bytes()
    destroy(host.store, [root])
    prepared = host.prepare()
    host.store.write_bytes(sound)
    edited = "substr(system_prompt, 1, 10000) || 'EDIT' || substr(system_prompt, 10005)"
    run_sql(host.store, f"UPDATE sessions SET system_prompt = {edited} WHERE rowid = {chosen}")
    destroy(host.store, [root])
    assert host.commit(prepared)["outcome"] == "recovered"
    assert column(host.store, "SELECT rowid FROM sessions WHERE system_prompt GLOB '*EDIT*'") == [chosen]


def test_a_rollback_keeps_a_second_compaction_in_order_and_what_an_upgrade_added(host):
    say(host, count=1)
    run_sql(host.store, message("'tail'", 0) + compaction(1))
    host.damage_unseen()
    assert host.recover()["outcome"] == "recovered"
    upgrade = """
        ALTER TABLE messages ADD why TEXT; UPDATE messages SET why = 'kept' WHERE content = 'summary 2';
        CREATE TABLE later (name); CREATE UNIQUE INDEX later_name ON later (name); INSERT INTO later VALUES (1);
    """
    run_sql(host.store, compaction(2) + upgrade)
    conversation = "SELECT content, active, why FROM messages WHERE session_id = 'puppet' ORDER BY id"
    expected = query(host.store, conversation)

    assert host.recover(operation="rollback")["outcome"] == "recovered"

    assert query(host.store, conversation) == expected and expected[-2:] == [
        ("summary 2", 1, "kept"),
        ("tail", 1, None),
    ]
    assert column(host.store, "SELECT name FROM sqlite_master WHERE tbl_name = 'later'") == ["later", "later_name"]


@pytest.fixture
def both_sides_of_a_wipe(store):
    run_sql(
        store,
        """
        CREATE TABLE notes (id INTEGER PRIMARY KEY, note); CREATE TABLE settings (name TEXT PRIMARY KEY, value);
        CREATE TABLE conversation_generations (session_key TEXT PRIMARY KEY, generation INTEGER);
        """,
    )
    past = shutil.copy(store, store.with_name("past.db"))
    rows = "INSERT INTO notes VALUES (1, '{}'); INSERT INTO conversation_generations VALUES ('chat', {});"
    run_sql(past, rows.format("before", 7) + f"INSERT INTO settings VALUES ('odd', {ODD})")
    wipe = "DELETE FROM messages; DELETE FROM session_model_usage; DELETE FROM sessions; DELETE FROM sqlite_sequence;"
    session = "INSERT INTO sessions (id, source, started_at) VALUES ('puppet', 'cli', 1800000000);"
    run_sql(store, wipe + session + message("'anew'", 10**7) + rows.format("after", 1))
    return store, past


def test_a_union_drops_no_row_of_any_table_in_silence(both_sides_of_a_wipe):
    output, report = salvage(*both_sides_of_a_wipe)
    assert query(output, "SELECT * FROM notes") == [(1, "after")] and report["tables"]["notes"]["withheld_keys"] == [1]
    assert "before" in column(report["quarantine"], "SELECT row_json FROM quarantine WHERE table_name = 'notes'")[0]
    assert query(output, "SELECT * FROM settings") == [("odd", "a" + "\0" * 40 + "b")]
    assert column(output, "SELECT generation FROM conversation_generations") == [7]


def test_a_restore_lowers_no_generation(both_sides_of_a_wipe, host):
    result = host.recover(operation="restore", restore_from=str(both_sides_of_a_wipe[1]), accept_loss=-1)
    assert result["outcome"] == "recovered"
    assert column(host.store, "SELECT generation FROM conversation_generations") == [7]


def test_a_stored_run_of_zeros_keeps_no_store_from_its_drill_or_its_compaction(host):
    say(host, count=1)
    external_layout.convert(host.store)
    run_sql(host.store, message(ODD, 1) + "CREATE TABLE junk AS SELECT zeroblob(3000000); DROP TABLE junk")
    assert statedb("snapshot", host.store, "--lean").returncode == 0
    assert statedb("drill", host.store).returncode == 0
    result = host.recover(operation="compact")
    assert result["outcome"] == "recovered" and result["report"]["complete"]
    assert column(host.store, f"SELECT count(*) FROM messages WHERE content = {ODD}") == [1]


def test_a_restore_counts_such_a_message_that_came_after_its_capture(host):
    say(host, count=1)
    snapshot(host.store)
    say(host, count=2)
    prepared = host.prepare(operation="restore", restore_from="latest", accept_loss=2)
    run_sql(host.store, message(ODD, 1))
    result = host.commit(prepared, operation="restore", restore_from="latest", accept_loss=2)
    assert result["outcome"] == "failed" and "3 messages would be lost" in result["msg"]


def test_after_pruning_and_a_vacuum_only_what_changed_is_held(chats, tmp_path, monkeypatch):
    monkeypatch.setattr(by_page, "_MOST_KEPT", 10_000)
    before = shutil.copy(chats, tmp_path / "before.db")
    run_sql(chats, "DELETE FROM messages WHERE id <= 100; UPDATE messages SET content = 'new' WHERE id = 300; VACUUM")
    with PageFile(str(before)) as old, PageFile(str(chats)) as new:
        changes = by_page.between(Database(old), Database(new))
    assert changes.counts() == {"messages": {"written": 1, "deleted": 100}} and not changes.doubts
    assert len(changes.earlier["messages"]) < 12 and (300,) in changes.earlier["messages"]
