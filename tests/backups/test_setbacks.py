"""A loss that may be meant is told once, keeps the copy that has the messages, and ends when they are back."""

import os
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.history import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe

from tests.support.conversations import begin_anew, delete, hold, said, save
from tests.support.host import Host
from tests.support.increments import chains_of, increment, restored, rows
from tests.support.snapshots import store_at
from tests.support.stores import statedb
from tests.support.watchdog import Watchdog

pytestmark = pytest.mark.usefixtures("in_process")


def overwritten(store, older):
    store.write_bytes(older)


def replaced(store, older):
    store.with_name("new").write_bytes(older)
    store.with_name("new").replace(store)


def pruned(store, _):
    delete(store, "new-[0-4]")


LOSSES = pytest.mark.parametrize("lose", [overwritten, replaced, pruned])


def suffer(store, lose, before=lambda: None):
    older = store.read_bytes()
    hold(store, "new", 6, 20)
    increment(store)
    before()
    truth = said(store)
    lose(store, older)
    return truth


def remarks(store):
    result = probe.examine(str(store), "quick", history(store_at(store)))
    return [each["code"] for each in result["findings"]] + [
        each["check"] for each in result["advisories"] if each["check"] in ("went_back", "emptied")
    ]


@LOSSES
@pytest.mark.parametrize("jobs", [("watch", "increment"), ("increment", "watch"), ("snapshot", "increment", "watch")])
def test_one_notice_whichever_job_comes_first(chats, receiver, lose, jobs):
    watchdog = Watchdog(chats.parent, receiver)
    suffer(chats, lose, lambda: watchdog.run("watch"))
    (alert,) = [alert for job in jobs * 2 for alert in watchdog.run(job)]
    assert alert["event"] == "notice" and "chain.json!1" in alert["text"] and "snapshot_accept" in alert["text"]


@LOSSES
def test_its_copy_outlives_retention_until_it_is_accepted(chats, clock, lose):
    def day():
        clock.shift += 86400
        hold(chats, f"day{clock.shift}", 1, 200)
        save(chats)
        increment(chats)
        retention.rotate(store_at(chats), retention.Policy(1, increments=0))

    truth = suffer(chats, lose)
    for _ in range(2):
        day()
    (setback,) = history(store_at(chats))["setbacks"]
    assert remarks(chats) == [setback["kind"]] and said(restored(chats, setback["copy"])[0]) == truth
    assert "accepted: " in take.snapshot(store_at(chats), accept=True)["summary"] and remarks(chats) == []
    day()
    assert not os.path.exists(setback["copy"].rpartition("/")[0])


def test_it_ends_when_someone_puts_the_newer_file_back(chats):
    saved = []
    suffer(chats, overwritten, lambda: saved.append(chats.read_bytes()))
    assert increment(chats)["went_back"] and remarks(chats) == ["went_back"]
    overwritten(chats, saved[0])
    assert not increment(chats)["went_back"] and remarks(chats) == []


@pytest.mark.slow
@pytest.mark.parametrize("lose", [replaced, pruned])
def test_the_merge_that_it_names_ends_it_and_a_part_of_it_does_not(chats, lose):
    truth = suffer(chats, lose)
    hold(chats, "since", 1, 30)
    increment(chats)
    truth = sorted({*truth, *said(chats)}, key=repr)
    merge = {"operation": "merge", "restore_from": history(store_at(chats))["setbacks"][0]["copy"], "confirm": ["one"]}
    with Host(chats.parent) as host:
        assert host.recover(**merge, sessions=["new-1"])["outcome"] == "recovered" and len(remarks(chats)) == 1
        assert host.recover(**merge)["outcome"] == "recovered"
    assert said(chats) == truth and remarks(chats) == [] and not increment(chats)["went_back"]


@pytest.mark.slow
def test_a_wipe_that_was_accepted_is_over_and_a_later_one_does_not_undo_it(chats):
    increment(chats)
    begin_anew(chats)
    hold(chats, "anew")
    assert remarks(chats) == ["ids_fell"]
    assert statedb("snapshot", chats, "--accept").returncode == 0 and remarks(chats) == []
    increment(chats)
    truth = said(chats)
    begin_anew(chats)
    with Host(chats.parent) as host:
        assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert said(chats) == truth


@pytest.mark.slow
@pytest.mark.parametrize("with_backups", [True, False])
def test_another_stores_copy_is_refused_for_a_merge_after_pruning(chats, tmp_path, with_backups):
    """The other store is older than this one, if our backups are there to tell them apart."""
    own, other = shutil.copy(chats, tmp_path / "own.db"), tmp_path / "other" / "state.db"
    other.parent.mkdir()
    other.touch()
    begin_anew(other)
    if with_backups:
        first = save(chats)
        hold(other, "theirs", 2, hours_ago=9000)
    hold(chats, "later", 2)
    if not with_backups:
        hold(other, "theirs", 2)
    delete(chats, "old-*")
    if with_backups:
        take.snapshot(store_at(chats), accept=True)
        first.unlink()
    with Host(chats.parent) as host:
        refused = host.prepare(operation="merge", restore_from=str(other), confirm=["one"])
        assert refused["code"] == "unusable_copy" and "another store" in refused["msg"]
        assert host.recover(operation="merge", restore_from=str(own), confirm=["one"])["outcome"] == "recovered"
    assert len(said(chats)) == 420


@pytest.mark.parametrize("head", ["spoiled", "outdated"])
def test_a_loss_is_seen_without_the_chains_head(chats, head):
    increment(chats)
    path = chains_of(chats)[0] / "chain.json"
    outdated, newer = path.read_bytes(), []
    suffer(chats, overwritten, lambda: newer.append(chats.read_bytes()))
    path.write_bytes(outdated if head == "outdated" else b"xx")
    assert (f"{path} cannot be read" in listing.of(store_at(chats))["not_checked"]) == (head == "spoiled")
    assert remarks(chats) == ["went_back"] and increment(chats)["went_back"]
    hold(chats, "since", 1, 300)
    increment(chats)
    assert remarks(chats) == ["went_back"]


def test_a_clock_that_was_ahead_does_not_make_recent_messages_look_old(chats, clock):
    hold(chats, "new", 6, 20)
    clock.shift = 40 * 86400
    increment(chats)
    clock.shift = 0
    pruned(chats, None)
    assert remarks(chats) == ["emptied"]


@pytest.mark.slow
def test_a_second_wipe_does_not_merge_the_first_ones_store_again(chats):
    increment(chats)
    begin_anew(chats)
    hold(chats, "anew", 2)
    with Host(chats.parent) as host:
        assert host.recover(accept_loss=-1)["outcome"] == "recovered"
        delete(chats, "anew-0")
        increment(chats)
        truth = rows(chats)["messages"]
        chats.write_bytes(b"")
        assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert rows(chats)["messages"] == truth
