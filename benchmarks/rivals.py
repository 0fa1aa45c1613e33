"""What an operator would do without this tool. Each gives the rows that it saves."""

from __future__ import annotations

import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from testbed import judge
from testbed.judge import Rows


def row_by_row(store: Path, truth: dict[str, Rows], folder: Path) -> dict[str, Rows]:
    """Ask SQLite for each row in turn. It is even told which rowids there are."""
    found: dict[str, Rows] = {name: {} for name in truth}
    with closing(sqlite3.connect(_copy(store, folder))) as db:
        with suppress(sqlite3.Error):
            db.execute("PRAGMA writable_schema = ON")  # tolerates a garbled entry
        for name, rows in truth.items():
            for rowid, _ in rows.values():
                with suppress(sqlite3.Error, UnicodeError):
                    found[name].update(judge.read_table(db, name, f"WHERE rowid = {rowid}"))
    return found


def dot_recover(shell: str, store: Path, truth: dict[str, Rows], folder: Path) -> dict[str, Rows]:
    """Rows that end in lost_and_found are not counted: nothing says which table they belong to."""
    script = subprocess.run([shell, _copy(store, folder), ".recover"], capture_output=True, check=False).stdout
    output = folder / "recovered.db"
    subprocess.run([shell, "-cmd", "PRAGMA synchronous = OFF", output], input=script, capture_output=True, check=False)
    found = {}
    with closing(sqlite3.connect(output)) as db:
        for name in truth:
            with suppress(sqlite3.Error, UnicodeError):
                found[name] = judge.read_table(db, name)
    return found


def can_recover(shell: str) -> bool:
    if not shutil.which(shell):
        return False
    run = subprocess.run([shell, ":memory:", "CREATE TABLE t (x)", ".recover"], capture_output=True, check=False)
    return run.returncode == 0 and b"CREATE TABLE t" in run.stdout


def _copy(store: Path, folder: Path) -> Path:
    folder.mkdir()
    for path in store.parent.glob(f"{store.name}*"):
        shutil.copy(path, folder)
    return folder / store.name
