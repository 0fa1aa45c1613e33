"""Compare a store with its original, and judge whether it is sound, with SQLite alone.

    compare.py ORIGINAL STORE

Run it with Hermes' interpreter: other SQLite versions misjudge the trigram index.
"""

from __future__ import annotations

import argparse
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

SEARCH_INDEXES = ("messages_fts", "messages_fts_trigram")
# Occurs in every store that filler.py writes.
COMMON_WORD = "the"


@contextmanager
def private_copy(store: Path) -> Iterator[sqlite3.Connection]:
    """Open a consistent copy of a store that may be live: the search checks need to write."""
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(f"{scratch}/copy.db")) as copy:
        with closing(sqlite3.connect(f"{store.resolve().as_uri()}?mode=ro", uri=True)) as source:
            source.backup(copy)
        yield copy


def differences(original: Path, db: sqlite3.Connection, table: str) -> Iterator[str]:
    """Name the original rows of a table that are missing or differ in any column. New rows are fine."""
    with closing(sqlite3.connect(f"{original.resolve().as_uri()}?immutable=1", uri=True)) as before:
        rows = before.execute(f"SELECT * FROM {table}")
        columns = [column[0] for column in rows.description]
        lookup = f"SELECT {', '.join(columns)} FROM {table} WHERE id = ?"
        compared = 0
        for row in rows:
            compared += 1
            key = row[columns.index("id")]
            found = db.execute(lookup, (key,)).fetchone()
            if found is None:
                yield f"{table} {key} is missing"
            elif changed := [c for c, a, b in zip(columns, row, found) if a != b or type(a) is not type(b)]:
                yield f"{table} {key} differs in {', '.join(changed)}"
    if not compared:
        yield f"the original has no {table} to compare"


def faults(db: sqlite3.Connection) -> Iterator[str]:
    """Name what is wrong with a store's pages, references and search."""
    try:
        yield from (line for (line,) in db.execute("PRAGMA integrity_check") if line != "ok")
        for table, rowid, parent, _ in db.execute("PRAGMA foreign_key_check"):
            yield f"{table} row {rowid} has no parent in {parent}"
        for index in SEARCH_INDEXES:
            db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', 1)")
            # An index that is empty, or behind, passes the check above.
            view = db.execute("SELECT name FROM sqlite_master WHERE name = ?", (f"{index}_src",)).fetchone()
            unfound = db.execute(
                f"SELECT count(*) FROM messages WHERE role = 'user' AND content LIKE ? "
                f"AND id IN (SELECT id FROM {view[0] if view else 'messages'}) "
                f"AND id NOT IN (SELECT rowid FROM {index} WHERE {index} MATCH ?)",
                (f"% {COMMON_WORD} %", COMMON_WORD),
            ).fetchone()[0]
            if unfound:
                yield f"{index} does not find {unfound} messages"
    except sqlite3.DatabaseError as error:
        yield f"the store is not sound: {error}"


def problems(original: Path, db: sqlite3.Connection) -> Iterator[str]:
    """Name everything that keeps a store from being a sound superset of its original."""
    for table in ("sessions", "messages"):
        try:
            yield from differences(original, db, table)
        except sqlite3.DatabaseError as error:
            yield f"{table} cannot be read: {error}"
    yield from faults(db)


def exit_on(found: list[str]) -> None:
    if found:
        sys.exit("\n".join([*found[:20], f"Problems: {len(found)}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("original", type=Path)
    parser.add_argument("store", type=Path)
    args = parser.parse_args()
    with private_copy(args.store) as db:
        exit_on(list(problems(args.original, db)))
        sessions, messages = db.execute("SELECT (SELECT count(*) FROM sessions), count(*) FROM messages").fetchone()
    print(f"The store is sound, with {sessions:,} sessions and {messages:,} messages.")
    print("Every original session and message is there, equal in every column.")


if __name__ == "__main__":
    main()
