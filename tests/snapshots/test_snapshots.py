import gzip
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.snapshots import take

from testbed import compare, incident, judge
from testbed.hermes import hermes_python
from tests.support.holders import holding
from tests.support.stores import column, digests, query, run_sql

# Each commit keeps a sum that only a whole transaction preserves, and checkpoints come thick and fast.
BUSY_WRITER = """
import sqlite3, threading, time
def write():
    db = sqlite3.connect(path, timeout=5, isolation_level=None)
    db.executescript("PRAGMA wal_autocheckpoint = 20; PRAGMA synchronous = OFF; PRAGMA cache_size = 5")
    while True:
        db.executescript('''BEGIN IMMEDIATE;
            INSERT INTO messages (session_id, role, content, timestamp)
                SELECT id, 'user', 'busy ' || hex(randomblob(9)), started_at FROM sessions WHERE rowid = 1;
            UPDATE sessions SET message_count = message_count + 1 WHERE rowid = 1; COMMIT''')
        time.sleep(0.01)
threading.excepthook = lambda failure: __import__("os")._exit(1)
threading.Thread(target=write, daemon=True).start()
"""


def snapshot(store, dest=None):
    return take.snapshot(discovery.store_at(str(store), python=str(hermes_python())), dest and str(dest))


def unpacked(result, folder):
    path = folder / f"{Path(result['snapshot']).name}.db"
    path.write_bytes(gzip.decompress(Path(result["snapshot"]).read_bytes()))
    return path


def test_gunzip_gives_the_store_and_the_manifest_describes_it(store, tmp_path):
    result = snapshot(store)
    path = Path(result["snapshot"])
    manifest = json.loads(Path(f"{path}.manifest.json").read_text())
    assert unpacked(result, tmp_path).read_bytes() == store.read_bytes()
    assert (manifest["format"], manifest["sha256"]) == (1, hashlib.sha256(path.read_bytes()).hexdigest())
    assert manifest["counts"] == {name: len(judge.read_rows(store)[name]) for name in ("sessions", "messages")}
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
    assert len(list(path.parent.iterdir())) == 2


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_snapshots_and_probes_under_continuous_writes(store, tmp_path, mode):
    run_sql(store, f"PRAGMA journal_mode = {mode}")
    totals = []
    with holding(store, BUSY_WRITER) as writer:
        for _ in range(6):
            copy = unpacked(take.take(str(store), str(tmp_path / "snapshots"), False), tmp_path)
            ((stored, counted),) = query(
                copy,
                "SELECT count(*), s.message_count FROM messages JOIN sessions s ON s.id = session_id WHERE s.rowid = 1",
            )
            assert stored == counted and column(copy, "PRAGMA integrity_check") == ["ok"]
            totals.append(stored)
            assert [probe.examine(str(store), "quick")["findings"] for _ in range(3)] == [[]] * 3
        assert writer.poll() is None, "a write failed"
    assert totals[-1] > totals[0]


def test_nothing_is_overwritten_and_a_spoiled_snapshot_is_taken_again(store):
    first = snapshot(store)
    assert not snapshot(store)["changed"]
    Path(first["snapshot"]).write_bytes(b"spoiled")
    second = snapshot(store)
    assert second["changed"] and Path(first["snapshot"]).read_bytes() == b"spoiled"
    run_sql(store, "UPDATE sessions SET title = 'new' WHERE rowid = 1")
    assert len({first["snapshot"], second["snapshot"], snapshot(store)["snapshot"]}) == 3


def test_a_damaged_store_publishes_nothing(store):
    folder = Path(snapshot(store)["snapshot"]).parent
    before = digests(folder)
    incident.damage(store)
    with pytest.raises(StatedbError, match=r"is damaged: sessions has 1 damaged page.*Run recover\.yml"):
        snapshot(store)
    assert digests(folder) == before


def test_damaged_search_does_not_stop_the_snapshot(store, inline, tmp_path):
    incident.damage(store, tables=[])
    result = snapshot(store)
    assert result["search"] == "rebuilt" and "search is damaged" in result["warnings"][0]
    with closing(sqlite3.connect(unpacked(result, tmp_path))) as db:
        assert list(compare.problems(inline.newest, db)) == []
