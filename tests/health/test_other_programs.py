"""Another program's database is judged by SQLite's rules, not by Hermes'."""

import sqlite3
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer.blueprint import Unbuildable

from tests.support.oddities import contents, examined, found
from tests.support.stores import column, destroy, salvage

SOUND = {
    "a chat program": """
        CREATE TABLE sessions (id TEXT PRIMARY KEY, started_at);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id REFERENCES sessions, role, content, timestamp);
        INSERT INTO messages VALUES (1, 'no such session', 'user', 'hello', 'noon')""",
    "sessions and settings": "CREATE TABLE sessions (token); CREATE TABLE state_meta (key, value)",
    "a view called messages": "CREATE TABLE sessions (token); CREATE VIEW messages AS SELECT * FROM sessions",
    "search called messages": "CREATE TABLE state_meta (key, value); CREATE VIRTUAL TABLE messages USING fts4(body)",
    "search called as Hermes' is": """
        CREATE VIRTUAL TABLE messages_fts USING fts5(body); INSERT INTO messages_fts VALUES ('its only copy')""",
    "settings called as Hermes' are": """
        CREATE TABLE state_meta (key TEXT PRIMARY KEY, value);
        INSERT INTO state_meta VALUES ('fts_stale', 1), ('fts_storage_version', 2)""",
    "a module in brackets": "CREATE VIRTUAL TABLE [a b] /* USING x */ USING [fts5](a); INSERT INTO [a b] VALUES ('c')",
    "its own collation": "CREATE TABLE t (a TEXT COLLATE own); INSERT INTO t VALUES ('a')",
    "its own function": "CREATE TABLE t (a TEXT UNIQUE CHECK (own(a) = a)); INSERT INTO t VALUES ('a')",
}


def database(folder, script):
    with closing(sqlite3.connect(folder / "other.db", isolation_level=None)) as db:
        db.create_collation("own", lambda one, other: (one < other) - (one > other))
        db.create_function("own", 1, str, deterministic=True)
        db.executescript(f"CREATE TABLE first (a); INSERT INTO first VALUES (1); {script}")
    return folder / "other.db"


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_one_is_healthy_and_is_recovered_as_it_is(tmp_path, name):
    path = database(tmp_path, SOUND[name])
    assert examined(path, as_hermes=True)["findings"] == []
    output, report = salvage(path)
    assert report["complete"] and contents(output) == contents(path)
    if "messages_fts" in SOUND[name]:
        assert column(output, "SELECT body FROM messages_fts('copy')") == ["its only copy"]
    destroy(path, [2])
    assert found(examined(path, as_hermes=True)) == {("damaged", "pages")}


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("CREATE TABLE t (a TEXT COLLATE own); CREATE INDEX i ON t (a)", "The index 'i' was left out"),
        ("CREATE TABLE t (a); CREATE INDEX i ON t (own(a))", "The index 'i' was left out"),
        ("CREATE TABLE t (a TEXT COLLATE own PRIMARY KEY)", "its key is compared byte for byte"),
        ("CREATE TABLE t (a TEXT, PRIMARY KEY (a COLLATE own)) WITHOUT ROWID", "its key is compared byte for byte"),
    ],
)
def test_nothing_is_sorted_by_a_guess_at_what_only_the_program_can_compute(tmp_path, script, note):
    path = database(tmp_path, f"{script}; INSERT INTO t VALUES ('a'), ('b'), ('c')")
    result = examined(path, as_hermes=True)
    assert result["findings"] == [] and "own" in " ".join(result["not_checked"])
    output, report = salvage(path)
    assert note in " ".join(report["notes"])
    with closing(sqlite3.connect(output)) as db:
        db.create_collation("own", lambda one, other: (one < other) - (one > other))
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert sorted(db.execute("SELECT a FROM t")) == [("a",), ("b",), ("c",)]


def test_a_stored_column_is_never_computed_by_a_stand_in(tmp_path):
    path = database(tmp_path, "CREATE TABLE t (a, b AS (own(a)) STORED); INSERT INTO t VALUES ('a')")
    assert examined(path, as_hermes=True)["findings"] == []
    with pytest.raises(Unbuildable, match="needs the function 'own'"):
        salvage(path)
