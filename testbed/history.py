"""A store with a known past: an older copy, and what Hermes added, changed and deleted after it."""

from __future__ import annotations

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed import external_layout
from testbed.hermes import TESTBED, fill, hermes_python

# Small pages give the external layout trees of three levels.
LAYOUTS: dict[str, dict[str, Any]] = {
    "inline": {},
    "external": {"external": True, "pragmas": "PRAGMA page_size = 1024"},
}
# For tests that salvage a store many times. Each is about the least that keeps the shape of its layout's trees.
SHORT = {"inline": {"messages": 250}, "external": {**LAYOUTS["external"], "messages": 330}}

# A table and a column that no Hermes has, as a plugin or a later release might add them.
UNKNOWN_OBJECTS = """
CREATE TABLE "plugin notes" (
    id INTEGER PRIMARY KEY AUTOINCREMENT, "order" TEXT NOT NULL, weight REAL NOT NULL, data BLOB
);
WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 300)
INSERT INTO "plugin notes" SELECT i, 'note ' || i, i / 7.0, zeroblob(i % 40) FROM n;
DELETE FROM "plugin notes" WHERE id > 290;
ALTER TABLE messages ADD COLUMN mood TEXT DEFAULT 'calm';
"""


@dataclass(frozen=True)
class History:
    folder: Path

    @property
    def older(self) -> Path:
        return self.folder / "older.db"

    @property
    def newest(self) -> Path:
        return self.folder / "home" / "state.db"

    @property
    def unmerged(self) -> Path:
        """The newest state as the older file, with all that happened since in the WAL beside it."""
        return self.folder / "unmerged.db"


def build(folder: Path, *, external: bool = False, pragmas: str = "", seed: int = 0, messages: int = 600) -> History:
    """`pragmas` set the file's geometry, such as its page size or auto-vacuum."""
    history = History(folder)
    home, store, sessions = history.newest.parent, history.newest, max(24, messages // 50)
    fill(home, sessions=sessions, messages=messages * 4 // 5, seed=seed)
    if external:
        external_layout.convert(store)
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.executescript(UNKNOWN_OBJECTS)
        if pragmas:
            db.executescript(f"PRAGMA journal_mode = DELETE; {pragmas}; VACUUM; PRAGMA journal_mode = WAL")
    shutil.copy(store, history.older)
    shutil.copy(store, history.unmerged)
    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        # An open read keeps Hermes from checkpointing.
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM messages").fetchall()
        fill(home, sessions=sessions + 6, messages=messages, seed=seed)
        subprocess.run(
            [hermes_python(), TESTBED / "editor.py"], env={**os.environ, "HERMES_HOME": str(home)}, check=True
        )
        shutil.copy(f"{store}-wal", f"{history.unmerged}-wal")
    return history
