"""WALs that are damaged at either end, stale, or another store's."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from testbed import judge
from testbed.hermes import fill
from tests.support.stores import destroy, salvage, tree

FRAME = 4096 + 24
ADD = """INSERT INTO messages (session_id, role, content, timestamp)
    SELECT id, 'user', ?, unixepoch() FROM sessions LIMIT 1"""


def log_of_five_commits(store):
    """The file as it was, and a WAL that adds five messages. The store itself has them afterwards."""
    before = store.read_bytes()
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        for number in range(5):
            db.execute(ADD, (f"logged {number}",))
        return before, bytearray(Path(f"{store}-wal").read_bytes())


def salvage_with(store, main, log):
    damaged = store.with_name("damaged.db")
    damaged.write_bytes(main)
    Path(f"{damaged}-wal").write_bytes(log)
    output, report = salvage(damaged)
    return judge.read_rows(output)["messages"], report


@pytest.mark.parametrize("garbage", [20, 48, 512])
def test_commits_survive_garbage_over_the_start(store, garbage):
    main, log = log_of_five_commits(store)
    log[:garbage] = random.Random(0).randbytes(garbage)
    assert salvage_with(store, main, log)[0] == judge.read_rows(store)["messages"]


def test_the_last_commit_survives_a_flipped_salt(store):
    main, log = log_of_five_commits(store)
    log[-FRAME + 9] ^= 1
    messages, report = salvage_with(store, main, log)
    assert messages == judge.read_rows(store)["messages"] and report["complete"]


@pytest.mark.parametrize("filling", [bytes, random.Random(0).randbytes])
@pytest.mark.parametrize("frames", [1, 30])
def test_a_destroyed_end_is_never_called_complete(store, filling, frames):
    main, log = log_of_five_commits(store)
    log[-frames * FRAME :] = filling(frames * FRAME)
    messages, report = salvage_with(store, main, log)
    assert len(messages) < len(judge.read_rows(store)["messages"])
    assert not report["complete"] and report["message_loss"]["at_most"] is None


def test_frames_of_an_earlier_run_at_the_end_are_normal(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute(ADD, ("a long one " * 9000,))
        db.execute("PRAGMA wal_checkpoint(RESTART)")
        db.execute(ADD, ("short",))
        files = store.read_bytes(), Path(f"{store}-wal").read_bytes()
    messages, report = salvage_with(store, *files)
    assert messages == judge.read_rows(store)["messages"] and report["complete"]


@pytest.mark.parametrize("whose", ["an earlier state's", "another store's", "another store's, without its header"])
def test_a_wal_that_is_not_its_own_is_refused_even_by_a_damaged_file(store, tmp_path, whose):
    if whose == "an earlier state's":
        _, log = log_of_five_commits(store)
        fill(store.parent, sessions=31, messages=250)
    else:
        fill(tmp_path / "other", sessions=5, messages=90, seed=3)
        _, log = log_of_five_commits(tmp_path / "other" / "state.db")
        log[:32] = bytes(32) if "header" in whose else log[:32]
    expected = judge.read_rows(store)["messages"]
    destroy(store, tree(store, "messages_fts_data").leaves[1:2])
    messages, report = salvage_with(store, store.read_bytes(), log)
    assert messages == expected and report["complete"] and "was not applied" in report["sources"][0]["notes"][0]
