"""Folding and rotation: a week is few files, and nothing that a kept increment needs is removed."""

import gzip
import json
import os
import socket
import subprocess
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import folding
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.retention import Policy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.increments import parts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points

from testbed.hermes import REPO, hermes_python
from testbed.host_state import kept_for
from tests.support.conversations import hold, save
from tests.support.increments import chains_of, files_of, increment, restored, rows
from tests.support.snapshots import names, store_at
from tests.support.stores import STATEDB, run_sql

pytestmark = pytest.mark.usefixtures("in_process")


def several(store, count):
    truths = []
    for number in range(count):
        hold(store, f"new-{time.monotonic_ns()}-{number}", 1, 1)
        truths.append((increment(store)["certain_until"], rows(store)))
    return truths


def rotate(store, policy, **options):
    retention.rotate(store_at(store), policy, **options)


@pytest.mark.slow
def test_old_increments_are_folded_and_each_can_still_be_restored(chats, monkeypatch):
    save(chats)
    truths = several(chats, 6)
    assert len(files_of(chats)) == 6
    later = time.time() + 2 * 3600
    with monkeypatch.context() as patched:
        patched.setattr(folding, "time", type("clock", (), {"time": lambda: later}))
        increment(chats)
    assert len(files_of(chats)) <= 2  # they may straddle an hour
    for at, truth in truths[::2]:
        assert rows(restored(chats, at)[0]) == truth
    ((at, truth),) = several(chats, 1)
    assert rows(restored(chats, at)[0]) == truth and len(chains_of(chats)) == 1


def test_a_week_of_minutes_is_a_file_for_each_hour():
    began = time.time() - 7 * 86400
    week = [parts.ChainFile(number, number, began + 60 * number, "", "") for number in range(1, 10081)]
    runs = folding._due(week)
    assert len(runs) + len(week) - sum(map(len, runs)) < 168 + 125


@pytest.fixture
def three_days(chats, clock):
    """Three chains, each from a full snapshot, of which the first two have ended."""
    snapshots = []
    for days in (2, 1, 0):
        clock.shift = -days * 86400
        hold(chats, f"day-{len(snapshots)}")
        snapshots.append(save(chats))
        several(chats, 1)
    return snapshots


def test_a_snapshot_stays_as_long_as_its_increments_do(chats, three_days):
    rotate(chats, Policy(1))
    assert all(each.exists() for each in three_days) and len(chains_of(chats)) == 3
    rotate(chats, Policy(1, increments=0))
    assert [each.exists() for each in three_days] == [False, False, True] and len(chains_of(chats)) == 1
    assert rows(restored(chats, "latest")[0]) == rows(chats)


def test_increments_count_toward_the_cap_and_the_newest_chain_stays(chats, three_days):
    total = sum(each.size for each in points(store_at(chats)).backups)
    assert total > sum(each.stat().st_size for each in (*three_days, *files_of(chats)))
    rotate(chats, Policy(7, total - three_days[0].stat().st_size))
    assert [each.exists() for each in three_days] == [False, True, True] and len(chains_of(chats)) == 2
    rotate(chats, Policy(7, 1))
    assert [each.exists() for each in three_days] == [False, False, True] and len(chains_of(chats)) == 1


def test_a_chain_whose_record_cannot_be_read_keeps_its_snapshot_and_its_rows(chats, three_days):
    (chains_of(chats)[1] / "chain.json").write_text("{")
    rotate(chats, Policy(1))
    assert three_days[1].exists()
    (chains_of(chats)[2] / "chain.json").write_text("{")
    assert rows(restored(chats, "latest")[0]) == rows(chats)


def test_a_chain_of_a_later_release_is_left_alone(chats, three_days):
    head = chains_of(chats)[0] / "chain.json"
    head.write_text(json.dumps({"format": 99}))
    rotate(chats, Policy(1, increments=0))
    assert head.exists() and three_days[0].exists()


def test_without_snapshot_jobs_only_the_chains_own_snapshots_are_removed(chats):
    by_hand = save(chats, "lean")
    several(chats, 1)
    for column in "ab":
        run_sql(chats, f"ALTER TABLE sessions ADD {column}")
        newest = increment(chats)["snapshot"]
    assert len(names(by_hand.parent)) == 3
    rotate(chats, Policy(1, increments=0), snapshots_too=False)
    assert sorted(map(str, by_hand.parent.glob("*.gz"))) == sorted([str(by_hand), newest])


@pytest.mark.slow
def test_the_manual_erases_a_conversation_for_good(chats, tmp_path):
    home = chats.parent.rename(tmp_path / ".hermes")
    store = home / "state.db"
    save(store)
    hold(store, "erased", 1, 3)
    run_sql(store, "UPDATE messages SET content = 'xyzzyplugh' WHERE session_id = 'erased-0'")
    increment(store)
    section = (REPO / "docs" / "how-to" / "erase-a-conversation.md").read_text()
    script = "\n".join(line for line in section.splitlines() if line.startswith("    statedb erase"))
    script = script.replace("20260301_140512_9f2c1a", "erased-0").replace("myhost", socket.gethostname())
    path = os.pathsep.join(map(str, (hermes_python().parent, STATEDB.parent, os.defpath)))
    subprocess.run(["sh", "-ec", script], env={"HOME": str(tmp_path), "PATH": path}, check=True)
    hold(store, "new")
    increment(store)
    assert rows(restored(store, "latest")[0]) == rows(store)
    contents = [gzip.decompress(each.read_bytes()) for each in kept_for(home).rglob("*.gz")]
    contents += [each.read_bytes() for each in home.glob("state.db*")]
    assert len(contents) > 2 and not any(b"xyzzyplugh" in each for each in contents)
