"""Whole recoveries of stores with a past: a wipe under a wrong clock, a setback, and a WAL that Hermes saved."""

import shutil
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe

from tests.support.conversations import begin_anew, delete, hold, said, save
from tests.support.host import Host
from tests.support.puppets import Puppet
from tests.support.snapshots import store_at
from tests.support.stores import column, query, run_sql


@pytest.fixture
def host(chats):
    with Host(chats.parent) as host:
        yield host


def remarks(store):
    result = store_probe.examine(store_at(store), "quick")
    setbacks = [each["check"] for each in result["advisories"] if each["check"] in ("went_back", "emptied")]
    return [each["message"] for each in result["findings"]] + setbacks


def test_after_a_wipe_the_last_snapshot_comes_back_with_its_ids_whatever_the_clock_said(host, chats):
    run_sql(chats, "UPDATE messages SET timestamp = timestamp + 3 * 3600")
    save(chats)
    delete(chats, "old-19")
    save(chats, "lean")
    past = query(chats, "SELECT id, content FROM messages")
    begin_anew(chats)
    hold(chats, "new")
    assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert query(chats, "SELECT id, content FROM messages WHERE session_id GLOB 'old-*' ORDER BY id") == past
    assert len(said(chats)) == 390 and remarks(chats) == []


def test_the_merge_that_the_advisory_names_ends_it(host, chats):
    earlier = chats.read_bytes()
    hold(chats, "lost", 2)
    lost, snapshot = said(chats), save(chats, "lean")
    chats.write_bytes(earlier)
    hold(chats, "other", 3)
    both = sorted({*lost, *said(chats)})
    save(chats, "lean")
    assert remarks(chats) == ["went_back"]
    assert host.recover(operation="merge", restore_from=snapshot.name, confirm=["one"])["outcome"] == "recovered"
    assert said(chats) == both and remarks(chats) == []


def test_a_reset_is_no_setback_and_the_latest_snapshot_undoes_it(host, chats):
    true = said(chats)
    save(chats, "lean")
    assert host.recover(operation="reset", confirm=["one"], accept_loss=-1)["outcome"] == "recovered"
    assert said(chats) == [] and remarks(chats) == []
    assert host.recover(operation="restore", restore_from="latest")["outcome"] == "recovered"
    assert said(chats) == true


def retire(store, *, with_file):
    """As Hermes 0.22 does when its WAL is deleted. It copies the file only up to 512 MiB."""
    folder = store.with_name("state.db.retired-wal-20260101-120000-7")
    folder.mkdir()
    with Puppet(store.parent) as puppet:
        texts = puppet.write("puppet", 10)
    Path(f"{store}-wal").rename(folder / "state.db-wal")
    Path(f"{store}-shm").unlink()
    if with_file:
        shutil.copy(store, folder)
    else:
        (folder / "state.db.header").write_bytes(store.read_bytes()[:100])
    return folder, texts


@pytest.mark.parametrize("with_file", [True, False])
def test_a_wal_that_hermes_saved_is_brought_in_once(host, chats, with_file):
    folder, texts = retire(chats, with_file=with_file)
    hold(chats, "new", 2)
    delete(chats, "old-3")
    if with_file:
        delete(chats, "old-19")
        delete(chats, "new-0")
    kept = said(chats)
    (remark,) = remarks(chats)
    assert remark.startswith(f"{folder} has 10 messages that the store lacks")
    result = host.recover(accept_loss=-1)
    assert (result["outcome"], result["verdict"]) == ("recovered", "stale_handles"), result["msg"]
    assert column(chats, "SELECT content FROM messages WHERE session_id = 'puppet' ORDER BY id") == texts
    assert [row for row in said(chats) if row[0] != "puppet"] == kept
    delete(chats, "puppet")
    assert remarks(chats) == [] and folder.exists()


def test_a_saved_wal_whose_commits_reached_the_store_is_no_fault(chats):
    folder, _ = retire(chats, with_file=True)
    shutil.copy(folder / "state.db-wal", chats.parent)
    hold(chats, "new")
    assert remarks(chats) == []
    (folder / "state.db").write_bytes(b"")
    (folder / "state.db-wal").unlink()
    assert "could not be checked" in remarks(chats)[0]
