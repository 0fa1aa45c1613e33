"""Step 8: each way that it can fail. The start command is what goes wrong."""

import shlex
import sys

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import verification

from testbed import incident
from testbed.host_state import incidents_of
from tests.support.stores import column, query, tree

REFUSE_SESSIONS = (
    "CREATE TRIGGER refuse BEFORE INSERT ON sessions WHEN new.id != 'testbed-writer' "
    "BEGIN SELECT raise(ABORT, 'no'); END"
)


def python(code):
    return shlex.join(
        [sys.executable, "-c", f"import os, sqlite3, time; path = os.environ['HERMES_HOME'] + '/state.db'\n{code}"]
    )


def once(host, command):
    flag = shlex.quote(str(host.outside / "done-once"))
    return f"if [ ! -e {flag} ]; then touch {flag}; {command}; fi"


def after_commits(host):
    """Waits until the new writer has committed."""
    acks = str(host.outside / "acks")
    return python(f"size = os.path.getsize({acks!r})\nwhile os.path.getsize({acks!r}) < size + 100: time.sleep(0.02)")


def spoil(sql):
    return python(f"sqlite3.connect(path, timeout=30).executescript({sql!r})")


DELETE_SIDECARS = 'rm "$HERMES_HOME/state.db-wal" "$HERMES_HOME/state.db-shm"'


def running_and_damaged(host):
    host.damage_unseen()
    host.start()
    return host.store.stat().st_ino


def assert_new_store_kept(host, old_inode, result, words):
    assert result["outcome"] == "failed" and words in result["msg"], result["msg"]
    assert host.store.stat().st_ino != old_inode
    assert (host.incidents[0] / "replaced" / "state.db").stat().st_ino == old_inode


def test_a_service_that_will_not_start(host):
    old = running_and_damaged(host)
    host.start_command = "exit 3"
    assert_new_store_kept(host, old, host.recover(), "Hermes did not start: statedb_start_command exited with status 3")
    host.assert_no_commit_lost()
    assert column(host.store, "PRAGMA integrity_check") == ["ok"]


def test_a_service_that_never_opens_the_store(host):
    old = running_and_damaged(host)
    host.start_command = "true"
    assert_new_store_kept(host, old, host.recover(start_timeout=1), "nothing has the store open after 1 s")


def test_a_service_that_dies_while_settling(host):
    old = running_and_damaged(host)
    # The first check's write advances the id counter past the last message, or leaves a gap before it.
    checked = python(
        "db = sqlite3.connect(path, timeout=30); start = db.execute('SELECT max(id) FROM messages').fetchone()[0]\n"
        "while db.execute('SELECT max(id) - ?1 = count(*) FROM messages "
        "WHERE id > ?1', (start,)).fetchone()[0] != 0: time.sleep(0.02)"
    )
    host.start_command = f"{host.start_command}; ({checked}; {host.stop_command}) &"
    assert_new_store_kept(
        host, old, host.recover(settle_seconds=4), "Hermes did not start: nothing has the store open."
    )


@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_a_handle_fault_is_cured_by_one_more_restart(host, signal):
    """Killed, the holder leaves its commits in the deleted WAL alone."""
    running_and_damaged(host)
    host.stop_command = host.stop_command.replace("kill", f"kill -{signal}", 1)
    host.start_command += f"; {once(host, f'{after_commits(host)}; {DELETE_SIDECARS}')}"

    result = host.recover()

    assert result["outcome"] == "recovered" and "restarted once more" in result["msg"], result["msg"]
    assert len(host.pids) == 3
    assert list(incidents_of(host.home).glob("*/deleted-files/held-*/state.db-wal"))
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_a_handle_fault_that_comes_back(host):
    old = running_and_damaged(host)
    host.start_command += f"; {after_commits(host)}; {DELETE_SIDECARS}"
    assert_new_store_kept(host, old, host.recover(), "restarted once more")
    assert len(host.pids) == 3
    host.wait_for_commits()


def test_two_wals_in_use_after_the_start_are_united(host):
    running_and_damaged(host)
    new_wal = 'until [ -s "$HERMES_HOME/state.db-wal" ]; do sleep 0.05; done'
    second = f"{after_commits(host)}; {DELETE_SIDECARS}; {host.start_command}; {new_wal}"
    host.start_command += f"; {once(host, second)}"
    result = host.recover(accept_loss=-1)
    assert result["outcome"] == "recovered" and "restarted once more" in result["msg"], result["msg"]
    assert len(host.pids) == 4 and len(host.incidents) == 2
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_a_failing_store_is_rolled_back_with_what_was_written_since(host):
    running_and_damaged(host)
    host.start_command += f"; {once(host, f'{after_commits(host)}; {spoil(REFUSE_SESSIONS)}')}"

    result = host.recover()

    assert result["outcome"] == "rolled_back", result["msg"]
    assert "Hermes could not write to the store: no" in result["msg"]
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert len({token.partition("n")[0] for token in host.acked}) == 3
    assert not query(host.store, "SELECT 1 FROM sqlite_master WHERE name = 'refuse'")
    assert query(host.incidents[0] / "failed" / "state.db", "SELECT 1 FROM sqlite_master WHERE name = 'refuse'")


def test_a_store_whose_search_fails_is_rolled_back(host):
    running_and_damaged(host)
    blind = "INSERT INTO state_meta VALUES ('fts_stale', '1')"
    host.start_command += f"; {once(host, spoil(blind))}"
    result = host.recover()
    assert result["outcome"] == "rolled_back" and "search index did not find" in result["msg"], result["msg"]
    assert not query(host.store, "SELECT 1 FROM state_meta WHERE key = 'fts_stale'")


def test_a_failing_store_is_kept_if_the_old_one_took_no_writes(host):
    host.start()
    host.stop()
    assert tree(host.store, "sessions").interior
    incident.damage(host.store)
    host.start(commits=False)
    old = host.store.stat().st_ino
    host.start_command += f"; {spoil(REFUSE_SESSIONS)}"
    assert_new_store_kept(host, old, host.recover(), "the old one took no writes either")
    host.wait_for_commits()


def test_a_locked_store_is_no_reason_to_roll_back(host, monkeypatch):
    monkeypatch.setattr(verification, "_TRIES", 1)  # Hermes itself waits 20 s each time
    old = running_and_damaged(host)
    locked = host.outside / "locked"
    blocker = python(
        f"db = sqlite3.connect(path, timeout=30); db.execute('BEGIN IMMEDIATE'); open({str(locked)!r}, 'w').close()\n"
        f"deadline = time.time() + 200\nwhile os.path.exists({str(locked)!r}) and time.time() < deadline: "
        "time.sleep(0.1)"
    )
    host.start_command = f"{blocker} & until [ -e {shlex.quote(str(locked))} ]; do sleep 0.1; done"
    try:
        assert_new_store_kept(host, old, host.recover(), "could not be proven to work")
    finally:
        locked.unlink()
