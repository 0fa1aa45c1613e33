"""Plain conversations for tests of a store's past, and snapshots that are taken in this process."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import candidates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import selftest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.options import Options

from testbed.hermes import fill
from tests.support.snapshots import store_at
from tests.support.stores import page_size, query, run_sql, tree


def build(folder):
    fill(folder, sessions=0, messages=0)
    hold(folder / "state.db", "old", 20, 20)


def hold(store, prefix, conversations=1, each=10, *, hours_ago=0):
    with closing(sqlite3.connect(store)) as db, db:
        for name in (f"{prefix}-{number}" for number in range(conversations)):
            now = time.time() - hours_ago * 3600
            db.execute(
                "INSERT OR IGNORE INTO sessions (id, source, started_at, message_count) VALUES (?, 'cli', ?, ?)",
                (name, now, each),
            )
            db.executemany(
                "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)",
                [(name, f"{name} turn {turn}: {'ladder winter ' * 20}", now + turn / 1e6) for turn in range(each)],
            )


def say(store, name, *texts, title=None):
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES (?, 'cli', 1.7e9)", (name,))
        db.execute("UPDATE sessions SET title = ifnull(?, title) WHERE id = ?", (title, name))
        rows = [(name, each) for each in texts]
        db.executemany("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, 1.8e9)", rows)


def delete(store, pattern):
    run_sql(
        store, f"DELETE FROM messages WHERE session_id GLOB '{pattern}'; DELETE FROM sessions WHERE id GLOB '{pattern}'"
    )


def begin_anew(store):
    """As Hermes does when it finds no store."""
    store.unlink()
    fill(store.parent, sessions=0, messages=0)


def said(store):
    return sorted(query(store, "SELECT session_id, role, content FROM messages"), key=repr)


def leaves_with(store, text, table="messages"):
    image, size = store.read_bytes(), page_size(store)
    return [page for page in tree(store, table).leaves if text.encode() in image[(page - 1) * size : page * size]]


def save(store, kind="full"):
    """This SQLite is Hermes' own, unless a later Hermes is being tried."""
    where = store_at(store)
    with mock.patch.object(selftest, "has_hermes", return_value=True):
        result = take.take(where.path, where.snapshots, kind, take.before(where))
    return Path(result["snapshot"])


def salvage_with_copies(store, first=None):
    """As `statedb recover --find-copies`, in this process."""
    where, named = store_at(store), [str(first or store)]
    found, output = candidates.of(where), store.parent.parent / f"output-{time.monotonic_ns()}.db"
    report = recover.recover(named, found, str(output), True, Options(origins=candidates.origins(where, named + found)))
    assert report["verified"], report["problems"]
    return output, report
