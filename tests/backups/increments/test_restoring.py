"""Restoring and recovering from increments, also when some are missing or spoiled."""

import json
import os
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed.host_state import snapshots_of
from tests.support.conversations import delete, hold, leaves_with, said, salvage_with_copies, save
from tests.support.increments import chains_of, files_of, increment, restored, rows
from tests.support.stores import column, destroy, digests, indexes_of, run_sql, statedb, tree


@pytest.fixture
def moments(chats, in_process):
    """After a snapshot: three increments that each add a conversation. The last also deletes one."""
    save(chats)
    found = []
    for name in ("first", "second", "third"):
        hold(chats, name)
        if name == "third":
            delete(chats, "old-5")
        found.append((increment(chats)["certain_until"], said(chats)))
    return found


def spoil(path, how):
    content = path.read_bytes()
    path.unlink()
    if how != "missing":
        path.write_bytes(content[:-20] if how == "cut" else content[:60] + bytes([content[60] ^ 1]) + content[61:])


@pytest.mark.slow
def test_the_command_writes_a_verified_store_and_changes_nothing(chats, moments, tmp_path):
    before, (at, truth) = digests(chats.parent), moments[1]
    done = statedb("restore", chats.parent, "--at", dates.exactly(at), "--output", tmp_path / "then.db")
    assert done.returncode == 0 and "verified, and complete" in done.stdout and dates.text_of(at) in done.stdout
    assert said(tmp_path / "then.db") == truth and digests(chats.parent) == before
    assert len(column(tmp_path / "then.db", "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'second'")) == 10
    again = statedb("restore", chats, "--at", "latest", "--output", tmp_path / "then.db", "--json")
    assert (again.returncode, json.loads(again.stdout)["code"]) == (3, "output_exists")


def test_a_minute_means_its_end_and_other_times_are_refused(chats, moments):
    minute = time.strftime("%Y-%m-%d %H:%M", time.gmtime(moments[2][0]))
    assert said(restored(chats, minute)[0]) == moments[2][1]
    for wanted, words in (("2020-01-01 10:00", "no good snapshot from"), ("2999-01-01", "future"), ("soon", "no date")):
        with pytest.raises(StatedbError, match=words):
            restored(chats, wanted)


def test_a_later_snapshot_is_preferred_to_an_earlier_increment(chats, moments):
    hold(chats, "after")
    snapshot = save(chats, "lean")
    assert restored(chats, "latest")[1].source == str(snapshot)


@pytest.mark.parametrize("how", ["missing", "cut", "altered"])
@pytest.mark.parametrize("which", [1, 2])
def test_a_restore_stops_before_a_bad_increment_and_names_it(chats, moments, how, which):
    bad = files_of(chats)[which]
    spoil(bad, how)
    output, chosen = restored(chats, "latest")
    assert said(output) == moments[which - 1][1]
    assert (f"increment {which + 1} is missing" if how == "missing" else bad.name) in chosen.gaps[0]
    assert not restored(chats, moments[which - 1][0])[1].gaps


@pytest.mark.slow
def test_the_command_says_that_it_stopped_early(chats, moments, tmp_path):
    spoil(files_of(chats)[1], "cut")
    done = statedb("restore", chats, "--at", "now", "--output", tmp_path / "then.db")
    assert done.returncode == 1 and "cannot be followed past" in done.stdout and (tmp_path / "then.db").exists()
    drilled = statedb("drill", chats)
    assert drilled.returncode == 2 and "cut short or altered" in drilled.stdout


@pytest.mark.parametrize("which", ["an increment", "the snapshot"])
def test_the_next_increment_begins_a_new_chain_after_a_bad_file(chats, moments, which):
    bad = files_of(chats)[0] if which == "an increment" else next(snapshots_of(chats.parent).glob("*.gz"))
    spoil(bad, "altered")
    assert bad.name in increment(chats)["broken"] and len(chains_of(chats)) == 2
    output, chosen = restored(chats, "latest")
    assert rows(output) == rows(chats) and not chosen.gaps


def test_a_later_chain_that_is_broken_does_not_trouble_an_earlier_time(chats, moments):
    later = save(chats)
    increment(chats)
    for path in later.parent.glob(f"{later.name}*"):
        path.unlink()
    assert not restored(chats, moments[1][0] + 1e-4)[1].gaps


def test_a_recovery_takes_lost_rows_from_the_increments_and_unpacks_nothing_else(chats, moments):
    destroy(chats, leaves_with(chats, "second-0 turn") + leaves_with(chats, "old-1 turn"))
    output, report = salvage_with_copies(chats)
    assert report["complete"] and said(output) == moments[2][1] and report["certain_until"] == moments[2][0]
    assert [os.path.basename(each["path"]) for each in report["sources"] if each["relation"]] == [
        "state.db",
        "chain.json",
    ]


def test_after_zeros_every_message_is_back_and_what_was_deleted_stays_deleted(chats, moments):
    delete(chats, "third-*")
    truth, then = said(chats), increment(chats)["certain_until"]
    chats.write_bytes(bytes(chats.stat().st_size))
    output, report = salvage_with_copies(chats)
    assert said(output) == truth and not report["complete"]
    assert report["certain_until"] == report["loss_span"]["since"] == then


def test_a_recovery_takes_what_lies_beyond_a_gap(chats, moments):
    spoil(files_of(chats)[1], "cut")
    chats.write_bytes(bytes(chats.stat().st_size))
    output, report = salvage_with_copies(chats)
    assert said(output) == [each for each in moments[2][1] if each[0] != "second-0"]
    assert report["certain_until"] == moments[0][0] and "cut short" in str(report["sources"])


def test_rows_in_a_gap_are_not_taken_for_deleted(chats, moments):
    hold(chats, "fourth", 1, 60)
    increment(chats)
    spoil(files_of(chats)[1], "missing")
    trees = [
        *indexes_of(chats, "messages"),
        "messages_fts_docsize",
        "messages_fts_content",
        "messages_fts_trigram_content",
    ]
    destroy(chats, leaves_with(chats, "second-0 turn") + [page for name in trees for page in tree(chats, name).leaves])
    output, report = salvage_with_copies(chats)
    assert len(said(output)) < len(moments[2][1]) + 60 and report["message_loss"]["at_most"] != 0


@pytest.mark.parametrize("bad", ["increment", "snapshot"])
def test_a_lean_snapshot_from_after_a_gap_closes_it(chats, moments, bad):
    (first,) = snapshots_of(chats.parent).glob("*.gz")
    save(chats, "lean")
    hold(chats, "fourth")
    increment(chats)
    truth = said(chats)
    spoil(files_of(chats)[1] if bad == "increment" else first, "missing")
    chats.write_bytes(bytes(chats.stat().st_size))
    assert said(salvage_with_copies(chats)[0]) == truth


@pytest.mark.parametrize("layout", ["inline", "external"])
@pytest.mark.slow
def test_an_increment_does_not_launder_an_altered_message(history_of, tmp_path, layout, in_process):
    (tmp_path / "home").mkdir()
    store = shutil.copy(history_of(layout).newest, tmp_path / "home" / "state.db")
    save(store)
    hold(store, "new")
    increment(store)
    truth = said(store)
    store.write_bytes(store.read_bytes().replace(b"usernew-0 turn 4", b"usernew-0 burn 4"))
    assert len(increment(store)["altered"]) == 1
    assert said(salvage_with_copies(store)[0]) == truth


def test_single_conversations_come_with_what_they_refer_to(chats, moments):
    run_sql(
        chats,
        """UPDATE sessions SET parent_session_id = 'old-1' WHERE id = 'first-0';
        CREATE TABLE stars (message INTEGER REFERENCES messages (id)); INSERT INTO stars VALUES (1), (401);
        CREATE TABLE unrelated (secret); INSERT INTO unrelated VALUES (1)""",
    )
    increment(chats)
    output, _ = restored(chats, "latest", ["first-0", "old-7"])
    assert said(output) == [each for each in said(chats) if each[0] in ("first-0", "old-7")]
    assert column(output, "SELECT id FROM sessions ORDER BY id") == ["first-0", "old-1", "old-7"]
    assert column(output, "SELECT * FROM stars UNION ALL SELECT * FROM unrelated") == [401]
    with pytest.raises(StatedbError, match="has no conversation 'old-5'"):
        restored(chats, "latest", ["old-5"])


@pytest.mark.slow
def test_the_drill_restores_the_snapshot_with_its_increments(chats, moments):
    drills = json.loads(statedb("drill", chats, "--json").stdout)["drills"]
    assert [(each["kind"], each["counts"]["messages"], each["problem"]) for each in drills] == [
        ("full", 400, None),
        ("increments", 410, None),
    ]


@pytest.mark.slow
def test_another_folder_serves_every_command(chats, tmp_path):
    dest = ("--dest", tmp_path / "elsewhere")
    assert statedb("increment", chats, *dest).returncode == 0
    hold(chats, "new")
    assert statedb("increment", chats, *dest).returncode == 0
    truth = said(chats)
    chats.write_bytes(b"")
    assert statedb("increment", chats, *dest).returncode == 2
    assert statedb("restore", chats, "--at", "latest", "--output", tmp_path / "a.db", *dest).returncode == 0
    done = statedb(
        "recover", "--source", chats, "--find-copies", "--allow-partial", "--output", tmp_path / "b.db", *dest
    )
    assert "certain up to" in done.stdout and said(tmp_path / "a.db") == said(tmp_path / "b.db") == truth
