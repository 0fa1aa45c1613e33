"""Give a store of Hermes 0.19 the layout of newer releases, which are not on PyPI to write one."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

SCHEMA_VERSION = 31

NEW_TABLES = """
CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT NOT NULL);
ALTER TABLE sessions ADD COLUMN system_prompt_hash TEXT REFERENCES system_prompts (hash);
INSERT OR IGNORE INTO system_prompts
    SELECT digest(system_prompt), system_prompt FROM sessions WHERE system_prompt NOTNULL ORDER BY rowid;
UPDATE sessions SET system_prompt_hash = digest(system_prompt), system_prompt = NULL
    WHERE system_prompt NOTNULL;

CREATE TABLE conversation_generations (
    source TEXT NOT NULL, session_key TEXT NOT NULL, generation INTEGER NOT NULL,
    PRIMARY KEY (source, session_key)
);
INSERT OR IGNORE INTO conversation_generations
    SELECT source, session_key, 1 + unicode(digest(session_key)) % 7 FROM sessions
    WHERE session_key NOTNULL ORDER BY rowid;

CREATE TABLE session_turn_leases (
    conversation_id TEXT PRIMARY KEY, holder TEXT NOT NULL,
    acquired_at REAL NOT NULL, expires_at REAL NOT NULL
);
INSERT INTO session_turn_leases
    SELECT id, 'a gateway long gone', started_at, started_at + 300 FROM sessions ORDER BY rowid LIMIT 1;
"""

# Some rows keep a NULL order, so that loading them with the trigger in place alters them visibly.
ROW_REWRITING = """
ALTER TABLE messages ADD COLUMN display_order INTEGER;
ALTER TABLE messages ADD COLUMN message_uid TEXT;
UPDATE messages SET
    display_order = CASE WHEN id % 10 THEN id END,
    message_uid = substr(digest(session_id || '/' || id), 1, 32);
CREATE TRIGGER messages_fill_defaults AFTER INSERT ON messages
WHEN new.display_order ISNULL OR new.message_uid ISNULL BEGIN
    UPDATE messages SET
        display_order = ifnull(display_order, id),
        message_uid = ifnull(message_uid, lower(hex(randomblob(16))))
    WHERE id = new.id;
END;
"""


@dataclass(frozen=True)
class SearchIndex:
    """An external-content index. In its SQL, {row} stands for a row of messages."""

    name: str
    columns: dict[str, str]
    covers: str
    tokenizer: str

    def ddl(self) -> str:
        name, names = self.name, ", ".join(self.columns)
        selected = ", ".join(f"{value} AS {column}" for column, value in self.columns.items())
        values = ", ".join(self.columns.values())
        add = f"INSERT INTO {name} (rowid, {names}) SELECT {{row}}.id, {values} WHERE {self.covers};"
        remove = (
            f"INSERT INTO {name} ({name}, rowid, {names}) SELECT 'delete', {{row}}.id, {values} WHERE {self.covers};"
        )
        add, remove = add.format(row="new"), remove.format(row="old")
        view = f"SELECT m.id AS id, {selected} FROM messages m WHERE {self.covers}".format(row="m")
        return f"""
            CREATE VIEW {name}_src AS {view};
            CREATE VIRTUAL TABLE {name} USING fts5(
                {names}, content='{name}_src', content_rowid='id', tokenize='{self.tokenizer}');
            INSERT INTO {name} ({name}) VALUES ('rebuild');
            CREATE TRIGGER {name}_insert AFTER INSERT ON messages BEGIN {add} END;
            CREATE TRIGGER {name}_delete AFTER DELETE ON messages BEGIN {remove} END;
            CREATE TRIGGER {name}_update AFTER UPDATE OF role, {names} ON messages BEGIN {remove} {add} END;
        """


SEARCH_INDEXES = (
    SearchIndex(
        name="messages_fts",
        columns={
            "content": "iif({row}.role = 'tool', substr({row}.content, 1, 8192), {row}.content)",
            "tool_name": "{row}.tool_name",
            "tool_calls": "{row}.tool_calls",
        },
        covers="1",
        tokenizer="unicode61",
    ),
    SearchIndex(
        name="messages_fts_trigram",
        columns={"content": "{row}.content", "tool_name": "{row}.tool_name"},
        covers=(
            "{row}.role != 'tool' AND "
            "(SELECT source FROM sessions WHERE sessions.id = {row}.session_id) NOT IN ('cron', 'subagent')"
        ),
        tokenizer="trigram",
    ),
)


def convert(store: Path) -> None:
    """Convert a closed store. New values derive from its rows, so that copies of one store agree."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.create_function("digest", 1, _digest, deterministic=True)
        _drop_search_triggers(db)
        for index in SEARCH_INDEXES:
            db.execute(f"DROP TABLE {index.name}")
        db.executescript(NEW_TABLES + ROW_REWRITING + "".join(index.ddl() for index in SEARCH_INDEXES))
        _stamp_identity(db)
        _set_meta(db, fts_storage_version="3")
        db.execute("UPDATE schema_version SET version = ?", (SCHEMA_VERSION,))
        db.execute("VACUUM")


def convert_search(store: Path) -> None:
    """Only the search indexes of a closed store; no row changes."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        _drop_search_triggers(db)
        for index in SEARCH_INDEXES:
            db.executescript(f"DROP TABLE {index.name}; {index.ddl()}")
        _set_meta(db, fts_storage_version="3")


def mark_stale(store: Path) -> None:
    """Leave a closed store as newer Hermes does when it gives up on search and puts off the rebuild.

    Hermes 0.19 does not know the marker: if it opens the store now, it adds triggers of its own layout.
    """
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        _drop_search_triggers(db)
        deferral = {"attempts": 12, "first_seen": time.time() - 32 * 3600, "holder_pids": []}
        _set_meta(db, fts_stale="1", fts_rebuild_deferral=json.dumps(deferral))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _drop_search_triggers(db: sqlite3.Connection) -> None:
    for index in SEARCH_INDEXES:
        for event in ("insert", "delete", "update"):
            db.execute(f"DROP TRIGGER {index.name}_{event}")


def _set_meta(db: sqlite3.Connection, **values: str) -> None:
    db.executemany("INSERT OR REPLACE INTO state_meta (key, value) VALUES (?, ?)", values.items())


def _stamp_identity(db: sqlite3.Connection) -> None:
    first_id, started = db.execute("SELECT id, started_at FROM sessions ORDER BY rowid").fetchone()
    digest = _digest(first_id)
    generation = digest[32:]
    _set_meta(
        db,
        store_instance_id=str(uuid.UUID(digest[:32], version=4)),
        store_created_at_utc=datetime.fromtimestamp(started, timezone.utc).isoformat(),
        db_file_generation=generation,
    )
    db.execute(f"PRAGMA application_id = {int(generation[:8], 16) & 0x7FFFFFFF or 1}")
