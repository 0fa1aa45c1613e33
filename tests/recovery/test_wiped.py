"""A store that is missing, empty, or made anew by Hermes."""

import shutil

import pytest

from testbed import judge
from testbed.hermes import fill
from tests.support.puppets import Puppet, written
from tests.support.snapshots import snapshot
from tests.support.stores import column, destroy, run_sql, tree


def assert_history_is_back(host, history):
    rows, expected = judge.read_rows(host.store), judge.read_rows(history)
    for name in ("messages", "sessions", "plugin notes"):
        assert [key for key, (_, row) in expected[name].items() if rows[name].get(key, (0, 0))[1] != row] == [], name
    assert host.prepare()["outcome"] == "healthy"


@pytest.mark.parametrize("wipe", ["missing", "empty", "zeros"])
def test_the_newest_snapshot_comes_back_on_consent(host, inline, wipe):
    snapshot(host.store, lean=True)
    if wipe == "missing":
        host.store.unlink()
    else:
        host.store.write_bytes(b"\0" * 8192 * (wipe == "zeros"))
    assert "statedb_accept_loss=true" in host.prepare()["msg"]
    result = host.recover(accept_loss=-1)
    assert result["outcome"] == "recovered" and not result["report"]["complete"], result["summary"]
    assert_history_is_back(host, inline.newest)


def test_history_and_new_conversations_are_united_under_a_live_writer(host, inline):
    snapshot(host.store)
    host.store.unlink()
    host.start()
    assert snapshot(host.store, lean=True)["suspect"]
    prepared = host.prepare(accept_loss=-1)
    host.wait_for_commits()
    result = host.commit(prepared, accept_loss=-1)
    assert (result["outcome"], result["verdict"]) == ("recovered", "wiped"), result["summary"]
    assert result["report"]["catch_up"]["messages"]["written"] and not result["report"].get("rebuilt_after_stop")
    host.wait_for_commits()
    host.assert_no_commit_lost()
    stored = column(host.store, "SELECT content FROM messages WHERE session_id = 'testbed-writer' ORDER BY id")
    assert stored[: len(host.acked) - 5] == host.acked[: len(host.acked) - 5][: len(stored)]
    assert_history_is_back(host, inline.newest)


def test_a_store_that_hermes_makes_between_the_capture_and_the_stop(host, inline):
    snapshot(host.store)
    host.store.unlink()
    prepared = host.prepare(accept_loss=-1)
    with Puppet(host.home) as puppet:
        texts = puppet.write("puppet", 3)
        puppet.close()
    assert "Run this again" in host.commit(prepared, accept_loss=-1)["msg"]
    assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert list(written(host.store).values()) == texts
    assert_history_is_back(host, inline.newest)


def test_the_file_that_hermes_set_aside_is_salvaged_with_an_older_copy(host, inline):
    """As releases after 0.19 do it, to a store whose header is destroyed."""
    aside = host.store.rename(host.home / "state.db.notadb-20260101-000000-7.bak")
    destroy(aside, tree(aside, "messages").leaves[2:4])
    with aside.open("r+b") as file:
        file.write(b"\xff" * 16)
    shutil.copy(inline.older, host.home / "state.db.bak-1")
    with Puppet(host.home) as puppet:
        texts = puppet.write("puppet", 3)
        puppet.close()
    result = host.recover(accept_loss=-1)
    assert (result["outcome"], result["verdict"]) == ("recovered", "wiped"), result["summary"]
    assert list(written(host.store).values()) == texts
    assert_history_is_back(host, inline.newest)


def test_the_wal_of_a_missing_store_still_gives_its_commits(host, inline):
    snapshot(host.store)
    with Puppet(host.home) as puppet:
        texts = puppet.write("puppet", 3)
    host.store.unlink()
    assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert list(written(host.store).values()) == texts
    assert_history_is_back(host, inline.newest)


def test_pruning_is_no_wipe(host):
    snapshot(host.store)
    run_sql(host.store, "DELETE FROM messages; DELETE FROM session_model_usage; DELETE FROM sessions")
    fill(host.home, sessions=1, messages=4)
    assert host.prepare()["outcome"] == "healthy"


def test_with_no_copy_at_all_it_says_what_is_left_to_do(host):
    host.store.write_bytes(b"")
    result = host.prepare(accept_loss=-1)
    assert result["outcome"] == "refused" and "hermes_ops.statedb.reset" in result["msg"] and not host.incidents


def wipe_and_write(host):
    host.store.unlink()
    with Puppet(host.home) as puppet:
        texts = puppet.write("puppet", 3)
        puppet.close()
    return texts


def test_after_two_wipes_all_three_lines_are_united(host, inline):
    snapshot(host.store)
    texts = wipe_and_write(host)
    snapshot(host.store, lean=True)
    texts += wipe_and_write(host)
    assert host.recover(accept_loss=-1)["outcome"] == "recovered" and list(written(host.store).values()) == texts
    assert_history_is_back(host, inline.newest)


def test_where_no_copy_can_be_read_consent_accepts_the_store_as_it_is(host):
    with open(snapshot(host.store)["snapshot"], "r+b") as spoiled:
        spoiled.write(b"x" * 99)
    texts = wipe_and_write(host)
    assert "statedb_accept_loss=true" in host.prepare()["msg"]
    assert not host.recover(accept_loss=-1)["report"]["complete"]
    assert list(written(host.store).values()) == texts and host.prepare()["outcome"] == "healthy"
