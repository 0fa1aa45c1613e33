"""Each fault is one alert, however many jobs meet it, and one all-clear once a probe shows that it is over."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.alerts import outbox
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import journal, locking
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import problems, state_file

from testbed import incident
from testbed.hermes import fill
from testbed.host_state import snapshots_of
from testbed.receiver import Reply
from tests.support.holders import holding
from tests.support.snapshots import backdate, names, plant, snapshot, store_at
from tests.support.stores import destroy, digests, run_sql, tree
from tests.support.watchdog import Watchdog

ALERT, OVER = [("alert", "store")], [("all_clear", "store")]


@pytest.mark.slow
def test_a_healthy_home_is_silent_and_its_store_untouched(watchdog, store):
    before = store.read_bytes()
    assert watchdog.run() == watchdog.run() == watchdog.remarks == []
    assert len(names(watchdog.snapshots)) == 1 and store.read_bytes() == before
    assert sorted(os.listdir(watchdog.home)) == ["state.db"]


@pytest.fixture
def young(built_once):
    """What Hermes has stored soon after a wipe."""
    return built_once("young", lambda folder: fill(folder, sessions=2, messages=10)) / "state.db"


def wipe_and_use(store, young):
    store.unlink()
    shutil.copy(young, store)


@pytest.mark.parametrize(
    ("fault", "seen_by", "words"),
    [
        (lambda store, _: incident.damage(store, tables=[]), "health", "messages_fts_trigram_data has"),
        (lambda store, _: run_sql(store, "INSERT INTO state_meta VALUES ('fts_stale', '1')"), "watch", "fts_stale"),
        (lambda store, _: destroy(store, [1]), "watch", "header"),
        (lambda store, _: store.unlink(), "watch", "is missing"),
        (wipe_and_use, "watch", "ids have fallen to 10"),
    ],
)
def test_a_fault_of_the_store(watchdog, store, young, fault, seen_by, words):
    sound = store.read_bytes()
    watchdog.run()
    fault(store, young)
    (alert,) = watchdog.run(seen_by)
    assert words in alert["text"] and alert["command"] == "ansible-playbook hermes_ops.statedb.recover --limit one"
    assert watchdog.run() == []
    watchdog.replace_store(sound)
    assert watchdog.events("watch") == []
    assert watchdog.events(due=True) == OVER


@pytest.mark.parametrize("fault", ["damaged", "wiped", "deleted WAL", "search"])
def test_only_a_good_snapshot_rotates_others_out(watchdog, store, young, fault):
    watchdog.configure(snapshot_keep=1)
    for name in ("old", "older"):
        plant(watchdog.snapshots, name, hours=99 if "older" in name else 30, store=store, highest_message_id=100)
    before = digests(watchdog.snapshots)
    if fault == "wiped":
        wipe_and_use(store, young)
    elif fault != "deleted WAL":
        incident.damage(store, tables=["sessions"] * (fault == "damaged"))
    with holding(store) if fault == "deleted WAL" else closing(open(os.devnull)):
        for sidecar in store.parent.glob("state.db-[ws]??"):
            sidecar.unlink()
        assert watchdog.events() == ALERT
    after = digests(watchdog.snapshots)
    assert not before.keys() & after.keys() if fault == "search" else before.items() <= after.items()
    new = after.keys() - before.keys()
    assert len([name for name in new if not name.startswith(("increments", "."))]) == (0 if fault == "damaged" else 2)
    assert any(name.endswith("chain.json") for name in new) == (fault == "search")


def test_a_log_line_stands_until_the_log_is_quiet_and_a_later_probe_passes(watchdog):
    watchdog.config.quiet_period = 999
    watchdog.log("Session DB append_message failed: attempt to write a readonly database")
    (alert,) = watchdog.run()
    assert alert["severity"] == "critical" and "(attempt to write a readonly database)" in alert["text"]
    watchdog.config.quiet_period = 0
    watchdog.log("Session DB append_message failed")
    assert watchdog.events("watch") == []
    assert watchdog.events(due=True) == OVER


def test_a_problem_is_told_again_when_it_gets_worse_or_old(watchdog):
    watchdog.log("database is locked")
    assert watchdog.run("watch") == []
    (watchdog.home / "state.db.bak-20260101").touch()
    assert [each["severity"] for each in watchdog.run("watch")] == ["warning"]
    watchdog.log("FTS repair remains blocked")
    assert watchdog.run("watch") == []
    watchdog.log("Failed to create session row")
    (alert,) = watchdog.run("watch")
    assert alert["severity"] == "critical" and "state.db.bak-20260101 has appeared" in alert["evidence"]
    with watchdog.memory.edit() as state:
        state["problems"]["store/default"]["told"]["at"] -= 6 * 3600
    assert [watchdog.events("watch"), watchdog.events("watch")] == [[("reminder", "store")], []]


def test_a_second_critical_fault_is_told_at_once_and_once(watchdog, store):
    watchdog.run()
    incident.damage(store, tables=["sessions"], trigram_pages=0)
    assert [each["headline"] for each in watchdog.run()] == ["the store is damaged"]
    watchdog.log("state.db is corrupt")
    assert watchdog.run("watch") == []
    watchdog.log("it holds a deleted state.db-wal")
    assert [each["headline"] for each in watchdog.run("watch")] == [
        "the store's files were deleted or replaced under Hermes"
    ]
    for line in ("state.db is corrupt", "it holds a deleted state.db-wal", "Session DB append_message failed"):
        watchdog.log(line)
        assert watchdog.run("watch") == []
    store.unlink()
    (alert,) = watchdog.run("watch")
    assert (alert["event"], alert["headline"]) == ("alert", "the store is missing or has been wiped")
    assert alert["evidence"][0] == "the store is missing" and problems.NO_RESTART not in alert["text"]
    assert watchdog.run() == []


@pytest.mark.parametrize("seen_in", ["the log", "the handles", "the handles of a damaged store"])
def test_the_alert_for_deleted_files_says_not_to_restart(watchdog, store, seen_in):
    with holding(store):
        if "damaged" in seen_in:
            subprocess.run(["dd", "if=/dev/zero", f"of={store}", "bs=16", "count=1", "conv=notrunc"], check=True)
            assert [each["headline"] for each in watchdog.run("watch")] == ["the store is damaged"]
        if seen_in == "the log":
            watchdog.log("Session DB append_message failed: it holds a deleted state.db-wal")
        else:
            os.unlink(f"{store}-wal")
        (alert,) = watchdog.run("watch")
    assert "deleted" in alert["headline"] and alert["evidence"][0].startswith("Do not restart or stop Hermes")


def test_a_memory_without_kinds_of_fault_repeats_nothing_and_hides_nothing(watchdog, store):
    watchdog.log("file is not a database")
    assert watchdog.events("watch") == ALERT
    with watchdog.memory.edit() as state:
        (problem,) = state["problems"].values()
        for record in (problem["told"], *problem["signs"].values()):
            del record["faults"]
    destroy(store, [1])
    watchdog.log("file is not a database")
    assert watchdog.run("watch") == []
    store.unlink()
    assert watchdog.events("watch") == ALERT


def test_every_database_of_the_home_is_checked_and_no_copy(watchdog, store):
    board, own = watchdog.home / "kanban/boards/a/kanban.db", watchdog.home / "workspace" / "notes"
    for path in (board, own):
        path.parent.mkdir(parents=True)
        with closing(sqlite3.connect(path)) as db:
            db.create_collation("mine", lambda a, b: 0)
            db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1); CREATE INDEX i ON t (a COLLATE mine)")
    for name in ("state.db.corrupt", "kanban.db.bak", "ignored.db"):
        destroy(shutil.copy(store, watchdog.home / name), [2, 3])
    watchdog.config.ignored = ["ign*"]
    assert watchdog.run("health") == []
    destroy(board, [2])
    destroy(own, [1])
    alerts = watchdog.run("health")
    assert [each["headline"] for each in alerts] == [
        "kanban/boards/a/kanban.db is damaged",
        "workspace/notes is damaged",
    ]
    assert f"recover --source {own} --output {own}.recovered" in alerts[1]["command"]
    board.write_bytes(b"")
    own.unlink()
    assert [(each["event"], each["headline"]) for each in watchdog.run("health")] == [
        ("alert", "kanban/boards/a/kanban.db is missing or has been wiped"),
        ("all_clear", "the database passes its check, or is gone"),
    ]


def test_profiles_that_come_and_go(watchdog, store):
    later = watchdog.home / "profiles" / "later"
    later.mkdir(parents=True)
    assert watchdog.run(due=True) == watchdog.run(due=True) == [] and not os.listdir(later)
    shutil.copy(store, later)
    assert watchdog.run("freshness") == watchdog.run(due=True) == [] and names(snapshots_of(later))
    destroy(later / "state.db", [1])
    assert [each["profile"] for each in watchdog.run("watch")] == ["later"]
    shutil.rmtree(later)
    assert [watchdog.events("watch"), watchdog.events("watch")] == [[("notice", "store")], []]


def test_a_home_that_is_deleted_whole(watchdog, young):
    shutil.rmtree(watchdog.home)
    assert ALERT[0] in watchdog.events() and not watchdog.home.exists() and not watchdog.remarks
    watchdog.home.mkdir()
    shutil.copy(young, watchdog.home)
    assert ("notice", "store") in watchdog.events("watch") and watchdog.events("watch") == []


def test_a_store_that_is_put_back_by_hand(store, receiver, inline):
    watchdog = Watchdog(shutil.copy(inline.newest, store).parent, receiver)
    watchdog.run("watch")
    watchdog.replace_store(inline.older.read_bytes())
    assert [watchdog.events("watch"), watchdog.events("watch")] == [[("notice", "store")], []]


def test_when_most_messages_are_deleted_one_snapshot_of_them_stays(chats, receiver):
    watchdog = Watchdog(chats.parent, receiver, snapshot_keep=1)
    watchdog.run("watch", "snapshot")
    (before,) = names(watchdog.snapshots)
    watchdog.configure(snapshot_max_size="1kB")
    run_sql(chats, "DELETE FROM messages WHERE id > 5")
    alert, _ = watchdog.run("watch", "snapshot")
    assert alert["event"] == "notice" and before in alert["text"]
    run_sql(chats, "DELETE FROM messages WHERE id > 4")
    assert watchdog.run("watch", "snapshot") == [] and len(names(watchdog.snapshots)) == 2
    assert before in names(watchdog.snapshots)


def test_a_renamed_profile_keeps_its_snapshots(watchdog, store):
    old, new = (watchdog.home / "profiles" / name for name in ("old", "new"))
    old.mkdir(parents=True)
    snapshot(shutil.copy(store, old))
    old.rename(new)
    assert not snapshot(new / "state.db")["changed"]


def test_a_gateway_without_its_store_is_no_all_clear_until_it_has_gone(watchdog):
    argv = ["/hermes", "-c", "import sys; sys.stdin.read()", "gateway"]
    options = {"executable": "/usr/bin/python3", "env": {"HERMES_HOME": str(watchdog.home)}, "stdin": subprocess.PIPE}
    with subprocess.Popen(argv, **options) as gateway:
        (watchdog.home / "gateway.pid").write_text(f'{{"pid": {gateway.pid}}}')
        watchdog.log("SQLite session store not available: database is locked")
        (alert,) = watchdog.run("watch")
        assert "until it is restarted" in alert["text"] and watchdog.run("watch", "health") == []
    assert watchdog.events("watch", "health") == OVER


def test_a_job_that_is_turned_off_takes_its_alert_along(watchdog):
    watchdog.snapshots.parent.mkdir(parents=True, exist_ok=True)
    watchdog.snapshots.write_text("in the way")
    assert [watchdog.events("snapshot"), watchdog.events("snapshot")] == [[], [("alert", "jobs")]]
    watchdog.configure(snapshot_at="never")
    assert watchdog.events("watch") == [("all_clear", "jobs")]


@pytest.mark.parametrize(("fault", "words"), [("old", "is 3 days old"), ("gone", "no good"), ("rotted", "checksum")])
def test_a_snapshot_that_is_not_fresh(watchdog, store, fault, words):
    watchdog.run()
    (path,) = watchdog.snapshots.glob("state.db-*.gz")
    {"old": lambda: backdate(path, days=3), "gone": path.unlink, "rotted": lambda: path.write_bytes(b"x")}[fault]()
    watchdog.age(0)
    (alert,) = watchdog.run("freshness")
    assert words in alert["text"] and "statedb.snapshot --limit one" in alert["command"]
    snapshot(store)
    assert watchdog.events("freshness", due=True) == [("all_clear", "snapshots")]


def test_a_store_that_is_damaged_before_its_first_snapshot_is_one_alert(watchdog, store):
    sound = store.read_bytes()
    watchdog.run("increment")
    destroy(store, tree(store, "sessions").pages[:1])
    assert watchdog.events("watch", "health", "snapshot", "freshness") == ALERT
    watchdog.replace_store(sound)
    assert watchdog.events("watch", "health", "freshness") == OVER
    # Once the job has had its turn, a missing snapshot is a fault of its own.
    watchdog.run("snapshot")
    next(watchdog.snapshots.glob("state.db-*.gz")).unlink()
    assert [each["headline"] for each in watchdog.run("freshness")] == ["there is no good snapshot"]
    destroy(store, [1])
    assert watchdog.events("watch", "freshness") == ALERT and "snapshots/default" in watchdog.memory.read()["problems"]


def test_a_busy_lane_is_no_excuse_for_a_snapshot_that_is_not_due(watchdog):
    watchdog.run()
    backdate(next(watchdog.snapshots.glob("state.db-*.gz")), days=3)
    with locks.held(watchdog.memory.lock("copies")):
        assert watchdog.events("freshness") == [("alert", "snapshots")]


def test_a_job_that_stops_running(watchdog):
    watchdog.run()
    watchdog.age(3 * 3600, "watch", "health")
    (alert,) = watchdog.run("freshness")
    assert sorted(line.split(" job")[0] for line in alert["evidence"]) == ["The health", "The watch"]
    assert watchdog.events(due=True) == [("all_clear", "jobs")]


def test_a_host_that_wakes_up_gets_time_to_catch_up(watchdog):
    watchdog.run()
    watchdog.age(3 * 86400)
    backdate(next(watchdog.snapshots.glob("state.db-*.gz")), days=3)
    with watchdog.memory.edit() as state:
        state["last_tick"] -= 3 * 86400
    assert watchdog.run("freshness", due=True) == [] and watchdog.memory.read()["profiles"]["default"]["put_off"]
    watchdog.age(300, "freshness")
    assert watchdog.run(due=True) == [] and not watchdog.memory.read()["profiles"]["default"]["put_off"]


def test_over_the_cap_the_newest_stay_and_it_is_told(watchdog, store):
    watchdog.configure(snapshot_max_size="1kB")
    plant(watchdog.snapshots, "old", hours=30, store=store)
    assert watchdog.events() == [("alert", "snapshots")]
    assert [name[:9] for name in names(watchdog.snapshots)] == ["state.db-"]


def test_no_job_takes_the_reserve(store, receiver, small_disk):
    watchdog = Watchdog(shutil.copytree(store.parent, small_disk / "home"), receiver)
    room = shutil.disk_usage(small_disk).free
    watchdog.configure(disk_reserve=room - store.stat().st_size * 3 // 2)
    (alert,) = watchdog.run("watch", "health", "snapshot")
    assert "snapshot job was skipped for lack of room" in alert["text"] and not names(watchdog.snapshots)
    assert "succeeded" in watchdog.job("health")
    watchdog.configure(disk_reserve="40%")
    watchdog.age(3600, "health")
    assert watchdog.events(due=True) == [("all_clear", "disk")] and len(names(watchdog.snapshots)) == 1


def test_on_a_full_disk_an_alert_is_still_sent_once(store, receiver, small_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "REFUGE", str(tmp_path))
    watchdog = Watchdog(shutil.copytree(store.parent, small_disk / "home"), receiver)
    watchdog.run()
    subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/ballast", "bs=1M"], capture_output=True)
    (alert,) = watchdog.run()
    assert (alert["topic"], alert["severity"]) == ("disk", "critical") and watchdog.run() == []
    (small_disk / "ballast").unlink()
    assert watchdog.events() == [("all_clear", "disk")] and not list(tmp_path.glob("statedb-*.json"))


def test_the_heartbeat_fails_while_an_alert_cannot_get_out(watchdog, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "TRIES", 1)
    watchdog.configure(heartbeat_url=receiver.url + "/beat?id=1")
    watchdog.log("file is not a database")
    receiver.replies.append(Reply(500))
    assert [watchdog.events("watch"), watchdog.events("watch")] == [[], ALERT]
    assert [each["path"] for each in receiver.requests] == ["/hook", "/beat/fail?id=1", "/hook", "/beat?id=1"]


def test_the_jobs_keep_out_of_a_recoverys_way_and_tell_of_one_that_died(watchdog, store):
    with locking.as_operator(store_at(store)):
        journal.Journal.begin(store_at(store), verdict="damaged").step(journal.SWAP)
        destroy(store, tree(store, "sessions").pages)
        assert watchdog.run() == [] and not watchdog.snapshots.exists()
    (alert,) = watchdog.run("watch")
    assert "a recovery was interrupted" in alert["text"]
