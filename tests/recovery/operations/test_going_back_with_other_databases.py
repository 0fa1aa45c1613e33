"""A board or a plugin's database goes back too, and has marks of its own."""

import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from tests.support.other_databases import made, rows
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, query, run_sql

NOTES = """
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body NOT NULL, created_at);
CREATE TABLE meta (key PRIMARY KEY, value); CREATE TABLE migrations (name PRIMARY KEY);
INSERT INTO notes (body, created_at) VALUES ('one', 1), ('two', 2), ('three', 3);
"""
MARKS = {
    "header": "PRAGMA user_version = {}",
    "setting": "REPLACE INTO meta VALUES ('schema_version', '{}')",
    "list": "INSERT INTO migrations VALUES ('step {}')",
}
UPGRADE = """
ALTER TABLE notes ADD COLUMN colour; CREATE TABLE tags (name); INSERT INTO meta VALUES ('owner', 'me');
INSERT INTO notes (body, created_at, colour) VALUES ('four', 4, 'red');
"""
# Hermes 0.22 changes the subscriptions that it finds only as it adds this column.
BOARD_UPGRADE = """
ALTER TABLE kanban_notify_subs ADD COLUMN delivery_mode TEXT NOT NULL DEFAULT 'notify';
INSERT INTO task_comments (task_id, author, body, created_at) VALUES ('t_1', 'me', 'days later', 1);
"""


def prepare(path, operation, source=None, **options):
    options.update(settle_seconds=0, host_name="one", confirm=["one"], restore_from=source and str(source))
    settings = Settings(operation=operation, **options)
    return run.begin(store_at(path), settings), settings


def done(path, *arguments, **options):
    prepared, settings = prepare(path, *arguments, **options)
    assert prepared["outcome"] == "ready", prepared["summary"]
    (result,) = run.commit([(store_at(path), prepared["incident"])], settings)
    assert result["outcome"] == "recovered", result["summary"]
    return result["report"]


def layout(path):
    definitions = column(path, "SELECT sql FROM sqlite_master ORDER BY name")
    found = rows(path)
    version = [row for row in found.get("meta", ()) if row[0] == "schema_version"]
    return definitions, column(path, "PRAGMA user_version"), version, found.get("migrations")


def bodies(path):
    return column(path, "SELECT body FROM notes ORDER BY id")


@pytest.fixture
def notes(chats):
    run_sql(chats.with_name("notes.db"), NOTES)
    return chats.with_name("notes.db")


def pin(path):
    return snapshot(path)["snapshot"]


def test_going_back_keeps_the_rows_since_and_every_kind_of_mark(notes):
    run_sql(notes, ";".join(MARKS.values()).format(1, 1, 1))
    before, pinned = layout(notes), pin(notes)
    assert prepare(notes, "go_back", pinned)[0]["outcome"] == "healthy"
    run_sql(notes, f"{UPGRADE} DELETE FROM notes WHERE id = 2; {';'.join(MARKS.values()).format(2, 2, 2)}")
    report = done(notes, "go_back", pinned)
    assert layout(notes) == before and bodies(notes) == ["one", "three", "four"]
    assert ("owner", "me") in rows(notes)["meta"]
    assert any(note.endswith(": tags, notes.colour.") for note in report["notes"])


def test_a_row_that_the_older_layout_refuses_needs_consent(notes):
    pinned = pin(notes)
    run_sql(
        notes,
        "ALTER TABLE notes RENAME TO old; CREATE TABLE notes (id INTEGER PRIMARY KEY, body, created_at);"
        "INSERT INTO notes SELECT * FROM old; DROP TABLE old; INSERT INTO notes VALUES (4, NULL, 4);"
        "UPDATE notes SET body = NULL WHERE id = 1",
    )
    refusal, _ = prepare(notes, "go_back", pinned)
    assert refusal["code"] == "needs_consent" and "2 rows of notes (1, 4)" in " ".join(refusal["summary"])
    done(notes, "go_back", pinned, accept_loss=2)
    assert bodies(notes) == ["one", "two", "three"]


def test_a_value_that_only_the_newer_release_allows_does_not_bar_the_way_back(notes):
    table = "CREATE TABLE runs (id INTEGER PRIMARY KEY, status CHECK (status IN ({})));"
    run_sql(notes, table.format("'done'") + "INSERT INTO runs VALUES (1, 'done')")
    pinned = pin(notes)
    newer = table.format("'done', 'skipped'") + "INSERT INTO runs VALUES (1, 'done'), (2, 'skipped'), (3, 'done')"
    run_sql(notes, f"DROP TABLE runs; {newer}")
    assert prepare(notes, "go_back", pinned)[0]["code"] == "needs_consent"
    done(notes, "go_back", pinned, accept_loss=1)
    assert column(notes, "SELECT id FROM runs") == [1, 3] and column(notes, "PRAGMA integrity_check") == ["ok"]


def test_a_database_that_a_failed_upgrade_made_anew_overwrites_no_row(notes):
    pinned = pin(notes)
    run_sql(notes, "DELETE FROM notes; INSERT INTO notes VALUES (1, 'anew', 9)")
    report = done(notes, "undo_upgrade", pinned)
    assert bodies(notes) == ["one", "two", "three"]
    assert any("cannot take 1 row of notes" in note for note in report["notes"])


@pytest.mark.parametrize("mark", MARKS.values(), ids=MARKS)
def test_a_merge_of_a_newer_database_brings_only_its_rows(notes, tmp_path, mark):
    run_sql(notes, mark.format(1))
    before, newer = layout(notes), Path(shutil.copy(notes, tmp_path))
    run_sql(newer, UPGRADE + mark.format(2))
    done(notes, "merge", newer)
    assert layout(notes) == before and bodies(notes) == ["one", "two", "three", "four"]


@pytest.mark.parametrize("operation", ["merge", "go_back"])
def test_a_board_gains_no_column_that_would_pass_for_a_migration(built_once, chats, tmp_path, operation):
    board = made(built_once, "kitchen", chats.with_name("kanban.db"))
    before = layout(board)
    source = pin(board) if operation == "go_back" else shutil.copy(board, tmp_path)
    run_sql(board if operation == "go_back" else source, BOARD_UPGRADE)
    done(board, operation, source)
    assert layout(board) == before and query(board, "SELECT 1 FROM task_comments WHERE body = 'days later'")


def test_a_rollback_does_not_leave_a_database_half_migrated(notes):
    pinned = pin(notes)
    run_sql(notes, "DELETE FROM notes WHERE id = 3")
    done(notes, "restore", pinned)
    run_sql(notes, UPGRADE + MARKS["header"].format(2))
    refusal, _ = prepare(notes, "rollback")
    assert refusal["code"] == "cannot_roll_back" and "has migrated the database since" in refusal["msg"]
