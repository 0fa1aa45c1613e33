"""Order and retention follow the sequence of the points, whatever the clock said."""

import os
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.retention import Policy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take, transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice, listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import in_folders, points
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull import pull

from testbed.host_state import snapshots_of
from tests.support.conversations import delete, hold, said, save
from tests.support.host import Host
from tests.support.increments import chains_of, files_of, increment, restored
from tests.support.snapshots import snapshot, store_at

pytestmark = pytest.mark.usefixtures("in_process")

DAY = 86400
WRONG = pytest.mark.parametrize("error", [-20 * 365 * DAY, -DAY, 30 * DAY], ids=["years behind", "behind", "ahead"])


def minute(store, clock, name):
    hold(store, name)
    increment(store)
    clock.shift += 60
    return time.time() - 30, said(store)


@WRONG
@pytest.mark.parametrize("job", [increment, save])
def test_one_run_with_a_wrong_clock_hides_no_point(chats, clock, error, job):
    clock.shift = -3600
    moments = [minute(chats, clock, name) for name in "abc"]
    delete(chats, "b-0")
    minute(chats, clock, "d")
    hold(chats, "wrong")
    clock.shift += error
    job(chats)
    clock.shift -= error - 60
    assert said(restored(chats, "latest")[0]) == said(chats)
    assert time.time() - 200 < points(store_at(chats)).newest_time() <= time.time()
    moments += [minute(chats, clock, name) for name in "ef"]
    for at, truth in moments:
        output, chosen = restored(chats, at)
        assert said(output) == truth and not chosen.gaps


def test_a_time_next_to_a_wrong_run_names_the_other_point(chats, clock):
    clock.shift = -3600
    at, truth = [minute(chats, clock, name) for name in "abc"][-1]
    clock.shift -= DAY
    minute(chats, clock, "wrong")
    clock.shift += DAY
    minute(chats, clock, "d")
    output, chosen = restored(chats, at)
    assert said(output) == truth and "clock was wrong" in chosen.gaps[0] and "chain.json!4" in chosen.gaps[0]


def test_a_time_in_a_pause_says_so_and_an_idle_time_does_not(chats, clock):
    clock.shift = -DAY
    minute(chats, clock, "before")
    idle = time.time() + 1800
    clock.shift += 3600
    increment(chats)
    seen, paused = time.time(), time.time() + 1800
    clock.shift += 3600
    minute(chats, clock, "after")
    assert not restored(chats, idle)[1].notes
    (note,) = restored(chats, paused)[1].notes
    assert any(dates.text_of(seen - back) in note for back in (0, 1))


@WRONG
def test_one_run_with_a_wrong_clock_expires_nothing(chats, clock, error):
    def day(shift):
        clock.shift = shift
        hold(chats, f"at{shift}")
        save(chats)
        increment(chats)
        return retention.rotate(store_at(chats), Policy(3, increments=int(2.5 * DAY)))

    assert [day(days * DAY) for days in (-3, -2, -1)] == [[]] * 3
    assert day(-DAY + 600 + error) == [] and day(-DAY + 1200) == []
    first = str(min(snapshots_of(chats.parent).glob("*.gz"), key=lambda path: path.stat().st_mtime_ns))
    oldest_chain = str(chains_of(chats)[0])
    assert day(0) == day(DAY) == [] and day(2 * DAY)[:2] == [oldest_chain, first]


def test_a_pause_expires_nothing(chats, clock):
    for days in (-32, -31, -1, 0):
        clock.shift = days * DAY
        hold(chats, f"day{days}")
        save(chats)
        increment(chats)
        assert retention.rotate(store_at(chats), Policy(7)) == []


def test_a_snapshot_does_not_outrank_the_idle_chain_beside_it(chats):
    increment(chats)
    hold(chats, "brief")
    save(chats, "lean")
    delete(chats, "brief-*")
    increment(chats)
    assert said(restored(chats, "latest")[0]) == said(chats)


@pytest.mark.parametrize("trusting", [False, True])
def test_a_point_that_does_not_match_its_checksum_is_not_restorable(chats, trusting):
    snapshot = save(chats)
    first = increment(chats)["certain_until"]
    hold(chats, "new")
    increment(chats)
    time.sleep(0.02)  # a file's time has the grain of the kernel's tick
    files_of(chats)[-1].write_bytes(b"x")
    assert points(store_at(chats), trusting=trusting).newest_time() == first
    snapshot.write_bytes(bytes(snapshot.stat().st_size))
    assert points(store_at(chats), trusting=trusting).newest_time() is None


def test_a_spoiled_snapshot_that_is_passed_over_is_named(chats):
    older = save(chats)
    hold(chats, "new")
    newer = save(chats)
    newer.write_bytes(b"x")
    chosen = choice.choose(store_at(chats), "latest")
    assert chosen.source == str(older) and f"{newer} does not match its checksum" in chosen.gaps[0]


def test_the_workstation_keeps_its_own_order_when_the_hosts_begins_again(chats, clock, tmp_path):
    def pulled(days):
        clock.shift = days * DAY
        hold(chats, f"day{days}")
        snapshot, store = save(chats), store_at(chats)
        pull(
            transfer.offer(store),
            str(tmp_path / "here"),
            2,
            lambda *piece: transfer.read_piece(store, *piece),
            dry_run=False,
        )
        return snapshot.name

    names = [pulled(days) for days in (-3, -2, -1)]
    for path in snapshots_of(chats.parent).iterdir():
        path.unlink()
    names.append(pulled(0))
    assert [each.source.rpartition("/")[2] for each in in_folders([str(tmp_path / "here")], None).all] == names[2:]


def test_a_snapshot_by_hand_is_the_latest_beside_a_named_folder(chats, tmp_path):
    named = store_at(chats).given(store_at(chats).wanted._replace(dest=str(tmp_path / "named")))
    for name in "ab":
        hold(chats, name)
        take.snapshot(named)
    hold(chats, "by hand")
    by_hand = save(chats)
    assert choice.choose(named, "latest").source == str(by_hand)


def test_a_snapshot_of_which_only_the_manifest_is_left_is_named(chats):
    first = save(chats)
    hold(chats, "new")
    gone = save(chats)
    gone.unlink()
    chosen = choice.choose(store_at(chats), "latest")
    assert chosen.source == str(first) and f"{gone} is missing" in chosen.gaps[0]
    assert listing.of(store_at(chats))["not_checked"] == [f"the snapshot {gone} is missing"]
    increment(chats)
    assert not choice.choose(store_at(chats), "latest").gaps


def test_weekly_snapshots_expire(chats, clock):
    for week in range(-5, 1):
        clock.shift = week * 7 * DAY
        hold(chats, f"week{week}")
        save(chats)
        retention.rotate(store_at(chats), Policy(2))
    assert len(points(store_at(chats)).all) == 3


def test_a_clock_that_is_a_day_ahead_expires_no_increments(chats, clock):
    for hours in (-2, -1, 0, 30):
        clock.shift = hours * 3600
        hold(chats, f"hour{hours}")
        save(chats)
        increment(chats)
        assert retention.rotate(store_at(chats), Policy(7, increments=DAY)) == []


def test_an_idle_look_decides_between_two_points_of_which_one_has_a_wrong_time(chats, clock):
    clock.shift = -3 * DAY
    minute(chats, clock, "first")
    clock.shift += DAY
    minute(chats, clock, "ahead")
    clock.shift -= DAY
    _, truth = minute(chats, clock, "right")
    clock.shift += DAY + 600
    increment(chats)
    at = time.time()
    clock.shift += 600
    minute(chats, clock, "later")
    output, chosen = restored(chats, at)
    assert said(output) == truth and not chosen.gaps


def test_a_wrong_run_that_outnumbers_the_first_points_does_not_age_them(chats, clock):
    for hours in (-31, -9000, -9000, -9000, -30, -3, -2):
        clock.shift = hours * 3600
        hold(chats, f"hour{hours}")
        save(chats)
        increment(chats)
        retention.rotate(store_at(chats), Policy(7, increments=2 * DAY))
    assert chains_of(chats)[0].name.startswith("000001-")


@pytest.mark.slow
def test_a_wipe_after_a_restore_under_a_wrong_clock_gets_all_that_came_since(chats, in_process, clock):
    """A journal has the real time, which is weeks ahead of the points' here."""
    clock.shift = -40 * 86400
    first = snapshot(chats)["snapshot"]
    hold(chats, "undone", 1, 2)
    with Host(chats.parent) as host:
        assert host.recover(operation="restore", restore_from=first, accept_loss=-1)["outcome"] == "recovered"
        marker = points(store_at(chats)).snapshots()[-1].source
        hold(chats, "kept", 1, 2)
        snapshot(chats)
        for path in (first, marker):  # as they expire
            os.remove(path)
            os.remove(f"{path}.manifest.json")
        hold(chats, "last", 1, 2)
        increment(chats)
        truth = said(chats)
        chats.write_bytes(b"")
        assert host.recover(accept_loss=-1)["outcome"] == "recovered"
    assert said(chats) == truth
