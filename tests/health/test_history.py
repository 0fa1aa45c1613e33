"""What has become of a store since its last snapshot. The answer never depends on the clock."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.history import history
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe

from testbed.hermes import hermes_python
from tests.support.conversations import begin_anew, delete, hold, save
from tests.support.snapshots import backdate, store_at
from tests.support.stores import column, run_sql
from tests.support.watchdog import Watchdog

DAY = 86400


def remarks(store, depth="quick"):
    result = probe.examine(str(store), depth, history(store_at(store)))
    setbacks = [each["check"] for each in result["advisories"] if each["check"] in ("went_back", "emptied")]
    return [each["code"] for each in result["findings"]] + setbacks


def as_of_0_1_0(snapshot):
    path = Path(f"{snapshot}.manifest.json")
    later = ("landmarks", "setbacks", "after_operation")
    path.write_text(
        json.dumps({name: value for name, value in json.loads(path.read_text()).items() if name not in later})
    )


def go_back(store):
    earlier = store.read_bytes()
    hold(store, "lost", 10, 15)
    snapshot = save(store)
    store.write_bytes(earlier)
    return snapshot


@pytest.mark.parametrize("early_manifest", [False, True])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda store: hold(store, "new", hours_ago=9000), []),
        (lambda store: delete(store, "old-19"), []),
        (lambda store: delete(store, "old-1[89]"), []),
        (lambda store: delete(store, "old-1*"), ["emptied"]),
        (lambda store: delete(store, "*"), ["emptied"]),
        (lambda store: run_sql(store, "DELETE FROM messages") or hold(store, "new"), ["emptied"]),
        (lambda store: begin_anew(store) or hold(store, "new"), ["ids_fell"]),
        (lambda store: begin_anew(store) or hold(store, "new", 21, 20, hours_ago=3), ["history_replaced"]),
    ],
    ids=[
        "slow clock",
        "newest deleted",
        "two deleted",
        "half deleted",
        "emptied",
        "emptied and used",
        "wiped",
        "wiped and outgrown",
    ],
)
def test_each_change_is_judged_by_content(chats, change, expected, early_manifest):
    run_sql(chats, "UPDATE messages SET timestamp = timestamp + 3 * 3600 WHERE session_id = 'old-0'")
    snapshot = save(chats, "lean")
    if early_manifest:
        as_of_0_1_0(snapshot)
    assert remarks(chats) == []
    change(chats)
    # A manifest of 0.1.0 knows only the first message, which is still there.
    is_unseen = early_manifest and expected == ["emptied"] and column(chats, "SELECT 1 FROM messages WHERE id = 1")
    assert remarks(chats) == ([] if is_unseen else expected)


def test_all_but_the_newest_conversation_deleted(chats):
    save(chats, "lean")
    delete(chats, "old-?")
    delete(chats, "old-1[0-8]")
    assert remarks(chats) == remarks(chats, "full") == ["emptied"]


def test_times_that_were_corrected_and_conversations_that_were_stored_again(chats):
    save(chats, "lean")
    run_sql(chats, "UPDATE messages SET timestamp = timestamp - 3600")
    assert remarks(chats) == []
    run_sql(chats, "DELETE FROM messages")
    hold(chats, "old", 20, 20)
    assert remarks(chats) == []


@pytest.mark.faces_hermes
@pytest.mark.parametrize("young", [0, 1])
def test_hermes_own_pruning_is_no_alarm_and_a_wipe_is_seen_after_it(chats, receiver, young):
    run_sql(
        chats,
        f"UPDATE messages SET timestamp = timestamp - 100 * {DAY};"
        f"UPDATE sessions SET started_at = started_at - 100 * {DAY}, ended_at = started_at - 99 * {DAY}",
    )
    hold(chats, "young", young)
    jobs = Watchdog(chats.parent, receiver)
    assert jobs.run("watch", "snapshot") == []
    prune = "import hermes_state; db = hermes_state.SessionDB(); db.prune_sessions(90); db.close()"
    subprocess.run([hermes_python(), "-c", prune], env={"HERMES_HOME": str(chats.parent)}, check=True)
    assert column(chats, "SELECT count(*) FROM messages") == [10 * young]
    assert remarks(chats) == [] and jobs.run("watch", "snapshot") == []
    begin_anew(chats)
    hold(chats, "new", 21, 20 * young)
    assert remarks(chats) == ["history_replaced" if young else "ids_fell"]


def test_a_store_that_went_back_keeps_its_snapshot_until_someone_decides(chats):
    furthest = go_back(chats)
    assert remarks(chats) == ["went_back"]
    hold(chats, "other", 11, 15)
    assert remarks(chats) == ["went_back"]
    backdate(furthest, days=30)
    for _ in range(2):
        hold(chats, "more")
        save(chats)
        retention.rotate(store_at(chats), retention.Policy(1))
    assert furthest.exists() and remarks(chats) == ["went_back"]
    furthest.unlink()
    assert remarks(chats) == []


def test_hermes_own_copy_shows_it_too(chats):
    earlier, copy = chats.read_bytes(), chats.parent / "state-snapshots" / "20260101-000000" / "state.db"
    hold(chats, "lost")
    copy.parent.mkdir(parents=True)
    shutil.copy(chats, copy)
    chats.write_bytes(earlier)
    assert remarks(chats) == ["went_back"]
    save(chats, "lean")
    assert remarks(chats) == ["went_back"]


def test_another_identity_shows_a_wipe_when_no_id_is_shared(chats):
    run_sql(chats, "INSERT OR REPLACE INTO state_meta VALUES ('store_instance_id', 'one')")
    save(chats, "lean")
    run_sql(chats, "UPDATE state_meta SET value = 'two' WHERE key = 'store_instance_id'")
    assert remarks(chats) == []
    delete(chats, "*")
    hold(chats, "new")
    assert remarks(chats) == ["history_replaced"]


@pytest.mark.parametrize("with_snapshot", [True, False])
@pytest.mark.parametrize("headline", ["the store has gone back", "many recent messages have been deleted"])
def test_the_jobs_tell_of_a_setback_once(chats, receiver, headline, with_snapshot):
    jobs, earlier = Watchdog(chats.parent, receiver), chats.read_bytes()
    hold(chats, "lost")
    snapshot = save(chats, "lean") if with_snapshot else ""
    assert jobs.run("watch") == []
    if "back" in headline:
        chats.write_bytes(earlier)
        hold(chats, "other", 2)
    else:
        delete(chats, "*")
    (alert,) = jobs.run("watch")
    assert alert["event"] == "notice" and headline in alert["text"] and str(snapshot) in alert["text"]
    save(chats, "lean")
    assert jobs.run("watch") == []
