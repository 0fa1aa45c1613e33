"""Snapshots and probes do no harm to a store in use."""

import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Busy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles, probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import selftest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture, files
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile import sectors

from testbed.hermes import fill
from tests.support.holders import holding
from tests.support.snapshots import taken, unpacked
from tests.support.stores import column, query, run_sql

pytestmark = pytest.mark.slow

# Each commit keeps a sum that only a whole transaction preserves, and checkpoints come thick and fast.
# It waits as long as one of Hermes' attempts does, and ends at the first failure.
BUSY_WRITER = """
import sqlite3, threading, time
def write():
    db = sqlite3.connect(path, timeout=TIMEOUT, isolation_level=None)
    db.executescript("PRAGMA wal_autocheckpoint = 20; PRAGMA synchronous = OFF; PRAGMA cache_size = 5")
    while True:
        db.executescript('''BEGIN IMMEDIATE;
            INSERT INTO messages (session_id, role, content, timestamp)
                SELECT id, 'user', 'busy ' || hex(randomblob(9)), started_at FROM sessions WHERE rowid = 1;
            UPDATE sessions SET message_count = message_count + 1 WHERE rowid = 1; COMMIT''')
        began.set()
        time.sleep(0.03)
threading.excepthook = lambda failure: __import__("os")._exit(1)
began = threading.Event()
threading.Thread(target=write, daemon=True).start()
began.wait()
"""
TOTALS = "SELECT count(*), s.message_count FROM messages JOIN sessions s ON s.id = session_id WHERE s.rowid = 1"


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_100_snapshots_and_probes_under_continuous_writes(tmp_path, mode, monkeypatch):
    monkeypatch.setattr(selftest, "has_hermes", lambda: True)  # or doubts about search would be no findings
    fill(tmp_path / "home", sessions=2, messages=10)
    store, totals = tmp_path / "home" / "state.db", []
    run_sql(store, f"PRAGMA journal_mode = {mode}")
    with holding(store, BUSY_WRITER.replace("TIMEOUT", "1")) as writer:
        sidecars = {path: path.stat().st_ino for path in store.parent.glob("state.db-[ws]??")}
        assert len(sidecars) == 2 * (mode == "WAL")
        for round in range(100):
            result = taken(store, tmp_path / "snapshots", ("full", "lean")[round % 2])
            copy = unpacked(result, tmp_path)
            ((stored, counted),) = query(copy, TOTALS)
            assert stored == counted and not result["warnings"]
            assert round % 19 or column(copy, "PRAGMA integrity_check") == ["ok"]
            totals.append(stored)
            assert probe.examine(str(store), "quick" if round % 8 else "full")["findings"] == []
            for path in (*tmp_path.glob("*.db*"), *(tmp_path / "snapshots").iterdir()):
                path.unlink()
        assert handles.check(str(store))["findings"] == []
        assert writer.poll() is None, "a write failed"
        assert sidecars == {path: path.stat().st_ino for path in sidecars}
    assert totals == sorted(totals) and totals[-1] > totals[0] + 25


def test_in_delete_mode_a_slow_copy_gives_way_to_the_writer(store, tmp_path, monkeypatch):
    """The copy would take a minute, and the writer fails after three seconds of waiting."""
    run_sql(store, "PRAGMA journal_mode = DELETE")
    read = sectors.read
    monkeypatch.setattr(files, "CHUNK", store.stat().st_size // 1200)
    monkeypatch.setattr(sectors, "read", lambda *given: time.sleep(0.05) or read(*given))
    monkeypatch.setattr(capture, "_PATIENCE", 3)
    with holding(store, BUSY_WRITER.replace("TIMEOUT", "3")) as writer:
        with pytest.raises(Busy, match="Try again"):
            capture.capture(str(store), str(tmp_path / "copy.db"))
        assert writer.poll() is None, "a write failed"
