"""A search for text in every file below a folder, unpacked. It shares no code with the engine."""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.stores import run_sql

# Search keeps words in lower case and shares their beginnings, so the end of this one is what to look for.
SECRET, TRACE = "0zqxjwvkquokka", "qxjwvkquokka"


def confide(store, name, *, turns=6, secret=SECRET):
    """A conversation with the secret in its title, its prompt, and in short and long messages."""
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute(
            "INSERT OR IGNORE INTO sessions (id, source, started_at, title, system_prompt) "
            "VALUES (?, 'cli', unixepoch('now') * 1.0, ?, ?)",
            (name, f"{name} {secret}", f"{secret} " * 50),
        )
        db.executemany(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, unixepoch('now') * 1.0)",
            [(name, f"{secret} " * (1, 20, 2000)[turn % 3]) for turn in range(turns)],
        )


def delete_carelessly(store, name):
    """As a SQLite that leaves deleted rows in its free pages."""
    deletions = f"DELETE FROM messages WHERE session_id = '{name}'; DELETE FROM sessions WHERE id = '{name}'"
    run_sql(store, f"PRAGMA secure_delete = OFF; {deletions}")


def files_with(text, *folders):
    marks, found = (text.encode(), text.encode().hex().encode(), text.encode("utf-16-le")), []
    for parent, _, names in (each for folder in folders for each in os.walk(folder, followlinks=True)):
        for path in (Path(parent, name) for name in names if os.path.isfile(os.path.join(parent, name))):
            content = path.read_bytes()
            if content.startswith(b"\x1f\x8b"):
                content = gzip.decompress(content)
            if any(each in content for each in marks):
                found.append(path)
    return sorted(found)
