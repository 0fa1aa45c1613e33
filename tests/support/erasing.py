"""Erasures, as the command does them."""

import io
import json
import os
import sqlite3
import time
from contextlib import closing, redirect_stderr, redirect_stdout

from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main

from testbed.hermes import hermes_python

SECRET = "zqxjkvwpassphrase"
ID = "20260301_140512_9f2c1a"


def erase(home, *ids, more=(), confirm=True, config=None):
    """Returns the exit status, and the result."""
    words = ["erase", home, "--hermes-python", hermes_python(), "--json", *(f"--session={each}" for each in ids)]
    words += [f"--confirm={os.uname().nodename}"] if confirm else []
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
        status = main.main([*map(str, words), *more], config and str(config))
    assert SECRET not in printed.getvalue()
    return status, json.loads(printed.getvalue())


def confide(store, name=ID, text=SECRET, **columns):
    """Adds a conversation, or three more messages to it."""
    with closing(sqlite3.connect(store, timeout=30)) as db, db:
        row = {"id": name, "source": "cli", "started_at": time.time(), "title": f"{text} {name}", **columns}
        db.execute(
            f"INSERT OR IGNORE INTO sessions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
        )
        db.executemany(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)",
            [(name, f"it is {text} " * length, time.time()) for length in (1, 20, 900)],
        )


def others(rows):
    return [each for each in rows if SECRET not in str(each)]
