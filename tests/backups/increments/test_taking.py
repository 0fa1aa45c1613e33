"""What an increment holds, and what it refuses to take for a change."""

import gzip
import json
import shlex
import shutil
import stat
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import by_hash, extend
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.retention import Policy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.increments import parts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import capture

from testbed.host_state import snapshots_of
from tests.support.conversations import begin_anew, delete, hold, leaves_with, said, salvage_with_copies, save
from tests.support.increments import chains_of, files_of, increment, restored, rows
from tests.support.puppets import Puppet, delete_sidecars
from tests.support.snapshots import backdate, store_at
from tests.support.stores import destroy, digests, page_size, query, run_sql, statedb, tree


@pytest.fixture
def begun(chats, in_process):
    save(chats)
    increment(chats)
    return chats


def lines(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def edits(path):
    return lines(path)[1:]


def test_the_first_takes_a_snapshot_to_begin_at_and_leaves_the_store_alone(chats):
    before = digests(chats.parent)
    result = increment(chats)
    assert ".lean-" in result["snapshot"] and result["written"] == 0
    assert {name: digests(chats.parent)[name] for name in before} == before
    assert sorted(each.name for each in chats.parent.iterdir() if each.name not in before) == []
    modes = {stat.S_IMODE(each.stat().st_mode) for each in snapshots_of(chats.parent).rglob("*")}
    assert modes == {0o600, 0o700}


def test_only_what_changed_is_stored(begun):
    run_sql(begun, "UPDATE sessions SET system_prompt = hex(randomblob(9000)) WHERE id = 'old-1'")
    increment(begun)
    hold(begun, "new", 1, 3)
    delete(begun, "old-2")
    run_sql(begun, "UPDATE sessions SET title = 'renamed' WHERE id = 'old-1'")
    result = increment(begun)
    verbs = sorted((verb, table) for verb, table, *_ in edits(result["increment"]))
    assert verbs == [
        *[("delete", "messages")] * 20,
        ("delete", "sessions"),
        ("patch", "sessions"),
        *[("put", "messages")] * 3,
        ("put", "sessions"),
    ]
    assert result["size"] < 1500 and (result["written"], result["deleted"], result["altered"]) == (5, 21, [])
    assert rows(restored(begun, "latest")[0]) == rows(begun)


def test_vacuum_changes_no_row(begun):
    delete(begun, "old-1*")
    increment(begun)
    run_sql(begun, "VACUUM")
    assert not increment(begun)["changed"] and len(chains_of(begun)) == 1


def test_a_store_that_was_not_written_is_not_read(begun, monkeypatch):
    monkeypatch.setattr(extend.files, "TIME_GRAIN", 0)
    earlier = increment(begun)["certain_until"]
    with monkeypatch.context() as patched:
        patched.setattr(capture, "open_live", None)
        result = increment(begun)
    assert not result["changed"] and result["certain_until"] > earlier
    hold(begun, "new")
    assert increment(begun)["written"] == 11


def test_odd_tables_and_values_come_back_as_they_were(chats, in_process):
    run_sql(
        chats,
        """CREATE TABLE "we""ird" (k TEXT PRIMARY KEY, "a'b", twice AS (length(k) * 2) STORED);
        CREATE TABLE keyed (k BLOB PRIMARY KEY, v) WITHOUT ROWID;
        CREATE TRIGGER counted AFTER INSERT ON "we""ird" BEGIN INSERT INTO keyed VALUES (randomblob(6), new.k); END""",
    )
    increment(chats)
    run_sql(
        chats,
        """INSERT INTO "we""ird" VALUES (NULL, 9e999), (NULL, x'00ff'), ('x', CAST(x'fffe41' AS TEXT)), ('y', -0.5),
        ('z', '{"blob_hex": "00"}'), ('big', 9223372036854775807), ('lines', char(10, 0, 8232, 123))""",
    )
    first, then = rows(chats), increment(chats)["certain_until"]
    run_sql(chats, """DELETE FROM "we""ird" WHERE "a'b" = x'00ff'; DELETE FROM keyed WHERE v = 'x'""")
    increment(chats)
    assert rows(restored(chats, then)[0]) == first != rows(chats) == rows(restored(chats, "latest")[0])


@pytest.mark.parametrize("fault", ["missing", "altered"])
def test_losing_the_hashes_costs_no_row(begun, fault):
    hold(begun, "one")
    increment(begun)
    hashes = chains_of(begun)[0] / ".hashes.db"
    hashes.unlink() if fault == "missing" else hashes.write_bytes(hashes.read_bytes()[:-3000] + bytes(3000))
    delete(begun, "one-*")
    assert increment(begun)["deleted"] == 11 and len(chains_of(begun)) == 1
    assert rows(restored(begun, "latest")[0]) == rows(begun)


def test_damage_is_no_deletion_and_new_rows_are_still_kept(begun):
    then = increment(begun)["certain_until"]
    hold(begun, "new", 1, 3)
    everything = said(begun)
    destroy(begun, leaves_with(begun, "old-3 turn"))
    done = statedb("increment", begun.parent, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["findings"][0]["table"]) == (2, "damaged", "messages")
    assert {verb for verb, *_ in edits(result["increment"])} == {"put"} and result["certain_until"] == then
    assert said(restored(begun, "latest")[0]) == everything
    begun.write_bytes(bytes(begun.stat().st_size))
    assert said(salvage_with_copies(begun)[0]) == everything


def test_a_row_that_was_replaced_beside_damage_does_not_break_the_chain(begun):
    run_sql(begun, "INSERT INTO state_meta VALUES ('a', 'old'), ('b', 'other')")
    then = increment(begun)["certain_until"]
    run_sql(begun, "REPLACE INTO state_meta VALUES ('a', 'new')")
    sound = begun.read_bytes()
    destroy(begun, leaves_with(begun, "old-3 turn"))
    assert increment(begun, "damaged")["written"] == 1 and salvage_with_copies(begun)[1]["certain_until"] == then
    begun.write_bytes(sound)
    increment(begun)
    assert rows(restored(begun, "latest")[0]) == rows(begun)


def test_a_clock_that_was_ahead_for_a_tick_hides_no_later_increment(begun, monkeypatch):
    hold(begun, "one")
    with monkeypatch.context() as patched:
        patched.setattr(parts, "now", lambda: float(int(time.time()) + 86400))
        increment(begun)
    hold(begun, "two")
    increment(begun)
    assert rows(restored(begun, time.time())[0]) == rows(begun)


def test_a_snapshot_that_is_dated_ahead_begins_one_chain(chats, in_process):
    backdate(save(chats), minutes=-30)
    for name in "abc":
        hold(chats, name)
        increment(chats)
    assert len(chains_of(chats)) == 1 and rows(restored(chats, "latest")[0]) == rows(chats)


def test_a_leaf_from_an_earlier_state_is_no_deletion(chats, in_process):
    size, last = page_size(chats), tree(chats, "messages").leaves[-1]
    old = chats.read_bytes()[(last - 1) * size : last * size]
    run_sql(chats, "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', 'hi', 1.8e9)")
    assert tree(chats, "messages").leaves[-1] == last
    increment(chats)
    with open(chats, "r+b") as file:
        file.seek((last - 1) * size)
        file.write(old)
    result = increment(chats, "damaged")
    assert not result["changed"] and "not from its index" in result["findings"][0]["message"]


def test_a_wipe_is_not_recorded_as_a_deletion(begun):
    hold(begun, "late")
    increment(begun)
    before = files_of(begun)
    begin_anew(begun)
    hold(begun, "anew")
    assert not increment(begun, "wiped")["changed"] and files_of(begun) == before


def test_a_wipe_is_seen_when_the_only_snapshot_was_of_an_empty_store(chats, in_process):
    begin_anew(chats)
    save(chats)
    increment(chats)
    hold(chats, "first")
    increment(chats)
    begin_anew(chats)
    increment(chats, "wiped")


@pytest.mark.slow
def test_a_store_that_went_back_begins_a_new_chain_and_the_old_one_keeps_its_rows(begun):
    old = begun.read_bytes()
    hold(begun, "lost")
    truth, then = rows(begun), increment(begun)["certain_until"]
    begun.write_bytes(old)
    assert "gone back" in increment(begun)["went_back"] and len(chains_of(begun)) == 2
    assert not increment(begun)["went_back"] and "gone back" in statedb("probe", begun, "--quick").stdout
    save(begun)
    retention.rotate(store_at(begun), Policy(1, 1, increments=0))
    assert rows(restored(begun, then)[0]) == truth != rows(begun) == rows(restored(begun, "latest")[0])


def test_a_new_full_snapshot_begins_a_new_chain_even_if_a_row_came_and_went(begun):
    hold(begun, "brief")
    snapshot = save(begun)
    delete(begun, "brief-*")
    assert increment(begun)["snapshot"] == str(snapshot)
    assert rows(restored(begun, "latest")[0]) == rows(begun) and not (chains_of(begun)[0] / ".hashes.db").exists()


@pytest.mark.slow
def test_writes_to_a_deleted_wal_are_not_taken_for_silence(begun):
    with Puppet(begun.parent) as puppet:
        puppet.write("puppet", 2)
        then = increment(begun)["certain_until"]
        delete_sidecars(begun)
        puppet.write("puppet", 2)
        assert not increment(begun, "stale_handles")["changed"]
    assert json.loads((chains_of(begun)[-1] / "chain.json").read_text())["certain_until"] == then


def test_a_sweep_that_gives_way_to_a_writer_goes_on_where_it_was(begun, monkeypatch):
    run_sql(begun, "VACUUM; PRAGMA journal_mode = DELETE")
    increment(begun)
    delete(begun, "old-0")
    run_sql(begun, "VACUUM")
    calls, run, attempts = [], by_hash.Sweep.run, []

    def impatient():
        calls.append(None)
        if not len(calls) % 12:
            raise InterruptedError

    def in_pieces(sweep, _, __):
        while True:
            try:
                with capture.open_live(str(begun)) as pages:
                    return run(sweep, by_hash.Database(pages), impatient)
            except InterruptedError:
                attempts.append(None)
                hold(begun, f"meanwhile-{len(attempts)}", 1, 2)

    with monkeypatch.context() as patched:
        patched.setattr(by_hash.Sweep, "run", in_pieces)
        patched.setattr(capture, "yielding", lambda _, read: read(None))
        result = increment(begun)
    assert len(attempts) > 1 and lines(result["increment"])[0]["state"] == "mixed"
    assert said(restored(begun, "latest")[0]) == said(begun)
    increment(begun)
    assert rows(restored(begun, "latest")[0]) == rows(begun)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_under_a_live_writer_each_increment_is_one_commit(host, mode, in_process):
    run_sql(host.store, f"PRAGMA journal_mode = {mode}")
    host.start_plainly()
    marks = []
    for _ in range(4):
        host.wait_for_commits()
        acked = set(host.acked)
        marks.append((acked, increment(host.store)["certain_until"]))
    host.stop()
    numbers = [int(each[-6:]) for each in host.acked]
    assert numbers == list(range(1, len(numbers) + 1)), "a write failed"
    for acked, at in marks:
        assert acked <= {text for (text,) in query(restored(host.store, at)[0], "SELECT content FROM messages")}


def test_a_full_disk_leaves_the_chain_valid(chats, small_disk):
    store = shutil.copytree(chats.parent, small_disk / "home") / "state.db"
    increment(store)
    hold(store, "new")
    with open(small_disk / "filler", "wb") as file, pytest.raises(OSError):
        while True:
            file.write(bytes(1 << 20))
    with pytest.raises(StatedbError) as raised:
        increment(store)
    assert raised.value.code == "no_space"
    (small_disk / "filler").unlink()
    assert increment(store)["written"] == 11 and len(chains_of(store)) == 1
    assert rows(restored(store, "latest")[0]) == rows(store)


@pytest.mark.slow
def test_an_altered_message_is_named_and_its_earlier_text_can_be_had(begun):
    hold(begun, "new", 1, 3)
    increment(begun)
    before = said(begun)
    begun.write_bytes(begun.read_bytes().replace(b"user" + b"new-0 turn 1", b"user" + b"new-0 burn 1"))
    done = statedb("increment", begun)
    assert done.returncode == 0 and "Message 402 has changed" in done.stdout
    command = shlex.split(done.stdout.partition("run:\n")[2].splitlines()[0])
    assert statedb(*command[1:]).returncode == 0 and said(command[-1]) == before != said(begun)
    assert increment(begun)["altered"] == []


def test_hiding_a_message_or_filling_in_a_column_is_no_alteration(begun):
    run_sql(begun, "UPDATE messages SET active = 0, token_count = 5, finish_reason = 'stop' WHERE id < 9")
    result = increment(begun)
    assert (result["written"], result["altered"]) == (8, [])
