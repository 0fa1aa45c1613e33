"""What SQLite and gzip alone need."""

from __future__ import annotations

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from testbed.compare import SEARCH_INDEXES


def back_up(source: Path, output: Path) -> None:
    with closing(sqlite3.connect(source)) as store, closing(sqlite3.connect(output)) as copy:
        store.backup(copy)
    subprocess.run(["gzip", "-6", output], check=True)


def rebuild(source: Path, output: Path) -> None:
    """From a sound store: copy the data tables, build the indexes and search, and run the checks."""
    with closing(sqlite3.connect(output, isolation_level=None, uri=True)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768")
        db.execute("ATTACH ? AS old", (f"{source.as_uri()}?immutable=1",))
        db.execute("BEGIN")
        objects = db.execute(
            "SELECT type, name, sql FROM old.sqlite_master WHERE sql NOTNULL AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        for kind, name, sql in objects:
            if kind == "table" and not name.startswith("messages_fts"):
                db.execute(sql)
                db.execute(f"INSERT INTO main.{name} SELECT * FROM old.{name}")
        for kind, name, sql in objects:
            if kind in ("index", "view") or name in SEARCH_INDEXES:
                db.execute(sql)
        text = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"
        for index in SEARCH_INDEXES:
            inline = any(name == f"{index}_content" for _, name, _ in objects)
            db.execute(
                f"INSERT INTO main.{index} "
                + (
                    f"(rowid, content) SELECT id, {text} FROM main.messages"
                    if inline
                    else f"({index}) VALUES ('rebuild')"
                )
            )
        db.execute("COMMIT")
        db.execute("PRAGMA main.integrity_check").fetchall()
        for index in SEARCH_INDEXES:
            db.execute(f"INSERT INTO main.{index} ({index}, rank) VALUES ('integrity-check', 1)")
