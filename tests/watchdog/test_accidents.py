"""One accident is one alert and one all-clear, in whatever order the jobs meet it. A second accident is still told."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import locks
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import notify, state_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog.problems import STOPPED, Problems, Sign

from tests.support.stores import destroy
from tests.support.watchdog import Watchdog, append, log_line


def seen(topic, check, severity="warning", *faults, profile="default", database="", headline=None):
    sign = Sign(severity, headline or f"{check} is wrong", [f"seen by {check}"], faults=dict.fromkeys(faults, check))
    return profile, database, topic, check, sign


FULL, TIGHT = seen("disk", "free", "critical"), seen("disk", "free")
LOGGED_FULL = seen("store", "logs", "critical", "disk_full", "not_writable")
LOGGED_FAILURE = seen("store", "logs", "critical", "not_writable")
DAMAGE, WIPE = seen("store", "full", "critical", "damaged"), seen("store", "quick", "critical", "wiped")
DELETED_WAL = seen("store", "quick", "critical", "stale_handles")
STALE = seen("snapshots", "age", "critical")
GROWTH, LOST_LOCKS = seen("advisory/room", "growth"), seen("advisory/lost_locks", "lost_locks")


@pytest.fixture
def tell(tmp_path, receiver):
    """Notes signs as the jobs do, or with `over` that they have gone. Gives the events that this sends."""
    watchdog = Watchdog(tmp_path / "home", receiver)

    def tell(*signs, over=False):
        with watchdog.memory.edit() as state:
            for profile, database, topic, check, sign in signs:
                Problems(state, profile, database).note(topic, check, None if over else sign)
        before = len(receiver.accepted)
        notify.send_alerts(watchdog.loaded)
        return [each["event"] for each in receiver.accepted[before:]]

    tell.watchdog = watchdog
    return tell


ACCIDENTS = {
    "a full disk": [
        FULL,
        LOGGED_FULL,
        seen("store", "logs", "critical", "not_writable", profile="other"),
        seen("jobs", "increment", database="kanban.db"),
        STALE,
        GROWTH,
    ],
    "a disk that was full for a moment": [LOGGED_FULL, seen("store", "logs", "critical", "disk_full", profile="other")],
    "damage": [DAMAGE, LOGGED_FAILURE, seen("store", "gateway", "critical"), seen("jobs", "snapshot")],
    "damage that Hermes meets first": [LOGGED_FAILURE, seen("store", "gateway", "critical"), DAMAGE],
    "a power cut": [DAMAGE, seen("store", "full", "critical", "damaged", database="kanban.db")],
    "a chown": [
        seen("store", "quick", "critical", "not_writable", database=name) for name in ("", "kanban.db", "plugin.db")
    ],
    "a repository that is down": [seen("jobs", "offsite"), seen("snapshots", "offsite")],
    "failing increments": [seen("jobs", "increment"), seen("snapshots", "moment")],
    "backups that are gone": [STALE, seen("snapshots", "age", "critical", profile="other")],
    "a pinned WAL": [seen("advisory/pinned_wal", "pinned_wal"), GROWTH],
    "an upgrade": [seen("advisory/unmigrated", "unmigrated", profile=name) for name in ("default", "other")],
    "another SQLite": [seen("store", "full"), seen("advisory/search_sqlite", "search_sqlite")],
}


@pytest.mark.parametrize("signs", ACCIDENTS.values(), ids=ACCIDENTS)
@pytest.mark.parametrize("at_once", [True, False])
def test_one_accident(tell, signs, at_once):
    batches = [signs] if at_once else [[each] for each in signs]
    assert [event for batch in batches for event in tell(*batch)] == ["alert"]
    batches.sort(key=lambda batch: not batch[0][1])  # the jobs check the other databases before the store
    assert [event for batch in batches for event in tell(*batch, over=True)] == ["all_clear"]
    assert tell.watchdog.memory.read()["problems"] == {}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (FULL, DAMAGE),
        (FULL, seen("store", "logs", "critical", "stale_handles")),
        (LOGGED_FAILURE, WIPE),
        (LOGGED_FULL, DAMAGE),
        (DAMAGE, FULL),
        (DAMAGE, DELETED_WAL),
        (DAMAGE, seen("store", "full", "critical", "damaged", profile="other")),
        (DAMAGE, seen("store", "full", "critical", "damaged", database="workspace/notes.db")),
        (DAMAGE, seen("jobs", "offsite")),
        (DAMAGE, seen("jobs", "health", headline=STOPPED)),
        (DAMAGE, GROWTH),
        (STALE, FULL),
        (TIGHT, LOGGED_FAILURE),
        (GROWTH, LOST_LOCKS),
        (seen("store", "logs"), LOST_LOCKS),
    ],
)
def test_two_accidents(tell, first, second):
    assert [tell(first), tell(second)] == [["alert"], ["alert"]]


@pytest.mark.parametrize(
    ("warning", "fault"), [(LOST_LOCKS, DELETED_WAL), (GROWTH, FULL), (seen("jobs", "snapshot"), STALE)]
)
def test_a_warning_that_turns_into_its_fault_has_no_all_clear_of_its_own(tell, warning, fault):
    assert [tell(warning), tell(fault)] == [["alert"], ["alert"]]
    assert [tell(warning, over=True), tell(fault, over=True)] == [[], ["all_clear"]]


def test_an_effect_that_outlasts_its_cause_is_told_after_all(tell, monkeypatch):
    assert [tell(FULL, seen("jobs", "increment")), tell(FULL, over=True), tell()] == [["alert"], ["all_clear"], []]
    later = time.time() + 2 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert tell() == ["alert"]


def test_damage_is_not_put_off_with_the_effects_of_a_full_disk(tell):
    assert [tell(FULL, LOGGED_FULL), tell(FULL, over=True), tell(DAMAGE)] == [["alert"], ["all_clear"], ["alert"]]


def test_another_lane_waits_until_the_watch_has_seen_every_profile(tell):
    with locks.held(tell.watchdog.memory.lock("watch")):
        assert tell(LOGGED_FAILURE) == []
    assert tell(FULL) == ["alert"]


def test_a_disk_that_fills_under_two_profiles(store, receiver, small_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(state_file, "REFUGE", str(tmp_path))
    watchdog = Watchdog(shutil.copytree(store.parent, small_disk / "home"), receiver)
    other = shutil.copytree(store.parent, watchdog.home / "profiles" / "other")
    assert watchdog.run() == []
    for folder in (watchdog.home, other):
        append(folder / "logs" / "errors.log", log_line("Session DB append_message failed: database or disk is full"))
    subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/ballast", "bs=1M"], capture_output=True)
    (alert,) = watchdog.run()
    assert (alert["topic"], alert["profile"]) == ("disk", "default, other") and "Also, in profile other" in alert[
        "text"
    ]
    assert watchdog.run() == []
    (small_disk / "ballast").unlink()
    assert watchdog.events() + watchdog.events() == [("all_clear", "disk")]


def test_damage_to_two_databases_names_both(watchdog, store):
    with closing(sqlite3.connect(watchdog.home / "kanban.db")) as db:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
    watchdog.run()
    for path in (store, watchdog.home / "kanban.db"):
        destroy(path, [1])
    (alert,) = watchdog.run()
    assert alert["headline"] == "the store is damaged" and "kanban.db is damaged" in alert["text"]
