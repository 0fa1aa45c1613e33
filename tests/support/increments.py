"""Taking increments, and comparing what they restore with the truth."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage import recover

from testbed.host_state import snapshots_of
from tests.support.snapshots import store_at

_NO_DATA = ("messages_fts", "sqlite_stat", "compression_locks", "session_turn_leases", "gateway_heartbeats")


def increment(store, verdict="healthy"):
    result = take.increment(store_at(store))
    assert result["verdict"] == verdict, result["findings"]
    return result


def rows(path, but=""):
    """Every row of every data table, with the type of each value."""
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = lambda raw: ("text", raw)
        names = [name.decode() for ((_, name),) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        found = {
            name: sorted(map(repr, db.execute(f"SELECT * FROM [{name}]")))
            for name in names
            if not name.startswith(_NO_DATA) and name != but
        }
    found["state_meta"] = [each for each in found.get("state_meta", ()) if "b'fts_" not in each]
    return found


def restored(store, at, sessions=()):
    """As `statedb restore`, in this process. Returns the new file, and what was chosen."""
    return _restore(store, at, sessions)[:2]


def restored_with_report(store, at):
    return _restore(store, at, ())[::2]


def _restore(store, at, sessions):
    where, output = store_at(store), store.parent.parent / f"restored-{time.monotonic_ns()}.db"
    chosen = choice.choose(where, at if isinstance(at, str) else dates.exactly(at))
    found, options = to_file.sources_for(where, chosen.source, sessions)
    report = recover.recover([chosen.source], found, str(output), True, options, only_first=True)
    assert report["verified"], report["problems"]
    return output, chosen, report


def files_of(store):
    return sorted(snapshots_of(store.parent).glob("increments/*/*.gz"))


def chains_of(store):
    return sorted(snapshots_of(store.parent).glob("increments/[0-9]*"))
