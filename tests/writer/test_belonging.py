"""Which rows are part of a conversation, and the builder that leaves them out."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import compact
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.recover import BUILT

WORD = "zebrafinch"


def rows(path, query, *values):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query, values).fetchall()


def test_a_conversation_leaves_no_byte_and_every_other_row_stays(either, tmp_path):
    with compact.working_copy(str(either.newest), str(tmp_path)) as copy:
        ((session,),) = rows(copy, "SELECT session_id FROM messages ORDER BY id DESC LIMIT 1")
        with closing(sqlite3.connect(copy)) as connection, connection:
            connection.execute("UPDATE messages SET content = ? WHERE session_id = ?", (WORD, session))
            connection.execute("CREATE TABLE notes (message INTEGER REFERENCES messages (id), note TEXT)")
            connection.execute("INSERT INTO notes SELECT id, content FROM messages")
        others = rows(copy, "SELECT * FROM messages WHERE session_id != ?", session)
        counter = rows(copy, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'")
        report = compact.without(copy, [session], "the store", str(tmp_path))
    built = tmp_path / BUILT
    assert report["verified"]
    assert WORD.encode() not in Path(built).read_bytes()
    assert rows(built, "SELECT * FROM messages") == others
    assert rows(built, "SELECT count(*) FROM notes") == [(len(others),)]
    assert rows(built, "SELECT seq FROM sqlite_sequence WHERE name = 'messages'") == counter
    assert rows(built, "SELECT 1 FROM sessions WHERE id = ?", session) == []
    assert rows(built, "PRAGMA foreign_key_check") == []
