"""What statedb and the writer use of Hermes' module hermes_state, in plain SQL, for tests that start it very often."""

from __future__ import annotations

import os
import sqlite3
import time
from pathlib import Path
from typing import Any


class SessionDB:
    def __init__(self, path: Path | None = None) -> None:
        path = path or Path(os.environ["HERMES_HOME"], "state.db")
        self._conn = sqlite3.connect(path, timeout=15, isolation_level=None)
        self._conn.execute("PRAGMA journal_mode = WAL")

    def create_session(self, name: str, source: str) -> None:
        insert = "INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES (?, ?, ?)"
        self._conn.execute(insert, (name, source, time.time()))

    def append_message(self, session: str, role: str, content: str) -> None:
        insert = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)"
        self._conn.execute(insert, (session, role, content, time.time()))

    def delete_session(self, name: str) -> None:
        self._conn.execute("DELETE FROM messages WHERE session_id = ?", [name])
        self._conn.execute("DELETE FROM sessions WHERE id = ?", [name])

    def search_messages(self, word: str) -> list[Any]:
        return self._conn.execute("SELECT rowid FROM messages_fts WHERE messages_fts MATCH ?", [word]).fetchall()

    def message_count(self) -> int:
        return int(self._conn.execute("SELECT count(*) FROM messages").fetchone()[0])

    def close(self) -> None:
        self._conn.close()
