"""Build the store of the incident, and damage a store the way the incident did."""

from __future__ import annotations

import os
import random
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from testbed.hermes import fill
from testbed.pages import Tree, read_tree

OLDER_SESSIONS, OLDER_MESSAGES = 303, 16_812
SESSIONS, MESSAGES = 307, 17_056
TABLES = ("sessions", "gateway_routing", "system_prompts")
TRIGRAM_DATA = "messages_fts_trigram_data"


def build(home: Path) -> None:
    """Make the store as it was before the damage, with the older copy that Hermes left beside it."""
    fill(home, sessions=OLDER_SESSIONS, messages=OLDER_MESSAGES)
    keep_older_copy(home)
    fill(home, sessions=SESSIONS, messages=MESSAGES)


def keep_older_copy(home: Path) -> Path:
    """Copy the closed store to the name Hermes gives its backups, dated by its last message."""
    store = home / "state.db"
    with closing(sqlite3.connect(store)) as db:
        (taken,) = db.execute("SELECT max(timestamp) FROM messages").fetchone()
    copy = home / time.strftime("state.db.malformed-backup-%Y%m%d_%H%M%S", time.localtime(taken))
    shutil.copy(store, copy)
    os.utime(copy, (taken, taken))
    return copy


def damage(store: Path, *, every_page: bool = False, tables: Sequence[str] = TABLES, trigram_pages: int = 8) -> None:
    """Overwrite some trigram pages, and the root (or every page) of each table that the closed store has.

    Damaged trigram pages alone let writes through only until an index merge reaches them, which in a
    small store takes about a hundred messages.
    """
    with closing(sqlite3.connect(store)) as db:
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
        roots = dict(db.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
    if Path(f"{store}-wal").exists():
        raise RuntimeError(f"{store} is open elsewhere: its WAL could undo the damage.")

    rng = random.Random(0)
    with store.open("r+b") as file:
        victims = _trigram_victims(read_tree(file, page_size, roots[TRIGRAM_DATA]), trigram_pages, rng)
        for root in (roots[table] for table in tables if table in roots):
            victims += read_tree(file, page_size, root).pages if every_page else [root]
        for page in victims:
            file.seek((page - 1) * page_size)
            # A first byte that is no page type, so that noise never passes for a tree page.
            file.write(b"\xff" + rng.randbytes(page_size - 1))


def _trigram_victims(tree: Tree, count: int, rng: random.Random) -> list[int]:
    # The first leaf describes the index and the last ones take new entries. Sparing them
    # lets Hermes carry on unaware, as it did in the incident.
    middle = tree.leaves[1 : len(tree.leaves) // 2] or tree.leaves[-1:]
    return rng.sample(middle, min(count, len(middle)))
