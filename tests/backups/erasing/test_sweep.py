"""Erasing from the backups and the incidents: no byte of the text is left, and all else restores as before."""

import gzip
import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.erasing import sweep
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import folding
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import send
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import archives, choice
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite import fetch
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.unpack import unpack
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import disk, rewrites
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.merge.table_output import Quarantine

from testbed.host_state import kept_for, snapshots_of
from tests.support import releases
from tests.support.conversations import delete, hold, leaves_with, say
from tests.support.host import Host
from tests.support.increments import chains_of, files_of, increment, restored, rows
from tests.support.offsite import Offsite
from tests.support.snapshots import snapshot, store_at, unpacked
from tests.support.stores import column, destroy, query, run_sql
from tests.support.traces import SECRET, TRACE, confide, delete_carelessly, files_with

pytestmark = pytest.mark.usefixtures("in_process")

IDS = ["private"]


def erase(store, ids=IDS, *, missed=0, **options):
    swept = sweep.everywhere(store_at(store), ids, **options)
    assert len(swept["not_reached"]) == missed, swept["not_reached"]
    return swept


def traces(store):
    return files_with(TRACE, kept_for(store.parent))


def every_point(store, tmp_path):
    """The rows of each point, by its name, in their order."""
    found = {}
    for point in (one for each in points(store_at(store)).all for one in each.unfolded()):
        with disk.scratch(str(tmp_path)) as scratch:
            found[point.source, point.at, point.state] = rows(unpack(point.source, scratch).path)
    return found


def without(history, mark="b'private'"):
    """What each point should be afterwards. A child of the conversation only loses its link."""

    def kept(name, row):
        return not row.startswith(f"(('text', {mark})") if name == "sessions" else mark not in row

    return {
        point: {
            name: sorted(row.replace(f"('text', {mark})", "None") for row in there if kept(name, row))
            for name, there in tables.items()
        }
        for point, tables in history.items()
    }


def contents(store):
    return {path: path.read_bytes() for path in kept_for(store.parent).rglob("*") if path.is_file()}


def a_short_life(store):
    confide(store, "private")
    snapshot(store, label="before")
    increment(store)
    confide(store, "private", turns=3)
    say(store, "other", "hello")
    increment(store)


def test_no_byte_is_left_and_every_point_keeps_its_name_its_time_and_its_other_rows(chats, tmp_path):
    oldest = snapshot(chats, label="oldest")["snapshot"]
    increment(chats)
    time.sleep(1)
    confide(chats, "private")
    say(chats, "private-2", "a conversation with a similar id")
    increment(chats)
    snapshot(chats, label="pinned")
    changes = (
        # Such a line names neither the conversation nor its other long values.
        f"UPDATE messages SET reasoning = '{SECRET}' WHERE session_id = 'private'",
        "INSERT INTO sessions (id, source, started_at, parent_session_id) VALUES ('child', 'cli', 2e9, 'private')",
        "DELETE FROM sessions WHERE id IN ('child', 'private-2'); DELETE FROM messages WHERE session_id = 'private-2'",
        # The conversation's rowid goes to another, which has the same long prompt and so is saved as a patch.
        "UPDATE sessions SET system_prompt = hex(zeroblob(90)) WHERE id = 'private'",
        "DELETE FROM messages WHERE session_id = 'private'; DELETE FROM sessions WHERE id = 'private'; "
        "INSERT INTO sessions (id, source, started_at, system_prompt) VALUES ('heir', 'cli', 2e9, hex(zeroblob(90)))",
    )
    for change in changes:
        run_sql(chats, change)
        increment(chats)
    snapshot(chats, lean=True)
    before, untouched, held = every_point(chats, tmp_path), contents(chats), traces(chats)
    assert {each.name.rpartition(".jsonl")[2][-3:] for each in held} == {".gz"} and len(held) >= 3
    assert sweep.holding(store_at(chats), ["private", "nobody"]) == {"private"}

    predicted = erase(chats, dry_run=True)
    assert contents(chats) == untouched
    swept = erase(chats)

    assert not traces(chats)
    assert swept["rewritten"] == predicted["rewritten"] and oldest not in swept["rewritten"]
    after = every_point(chats, tmp_path)
    assert list(after) == list(before) and after == without(before)
    pinned = choice.choose(store_at(chats), "pinned").source
    assert json.loads(Path(f"{pinned}.manifest.json").read_text())["pinned"]
    assert not column(unpacked({"snapshot": pinned}, tmp_path), "SELECT 1 FROM sqlite_master WHERE name GLOB '*_fts*'")
    plain = restored(chats, "pinned")[0]
    run_sql(plain, "INSERT INTO messages_fts (messages_fts) VALUES ('integrity-check')")
    assert column(plain, "SELECT count(*) FROM messages_fts WHERE messages_fts MATCH 'ladder'") == [400]
    done = contents(chats)
    assert not erase(chats)["rewritten"] and contents(chats) == done

    chain = chains_of(chats)[-1]
    say(chats, "other", "life goes on")
    assert not increment(chats)["broken"] and chains_of(chats)[-1] == chain
    assert rows(restored(chats, "latest")[0]) == rows(chats)


def test_a_conversation_that_was_deleted_before_the_snapshot_leaves_its_free_pages_and_its_search(chats):
    confide(chats, "private")
    delete_carelessly(chats, "private")
    snapshot(chats)
    assert traces(chats)
    erase(chats)
    assert not traces(chats)


def test_a_prompt_goes_for_as_long_as_no_other_conversation_uses_it(chats, tmp_path):
    run_sql(
        chats,
        "CREATE TABLE IF NOT EXISTS system_prompts (hash TEXT PRIMARY KEY, prompt TEXT); "
        "ALTER TABLE sessions ADD system_prompt_hash TEXT",
    )
    snapshot(chats)
    steps = (
        "INSERT INTO system_prompts VALUES ('h', 'be brief'); INSERT INTO sessions (id, source, started_at, "
        "system_prompt_hash) VALUES ('private', 'cli', 2e9, 'h')",
        "UPDATE sessions SET system_prompt_hash = 'h' WHERE id = 'old-1'",
        "UPDATE sessions SET system_prompt_hash = NULL WHERE id = 'old-1'",
    )
    for each in steps:
        run_sql(chats, each)
        increment(chats)
    erase(chats)
    assert [len(each["system_prompts"]) for each in every_point(chats, tmp_path).values()] == [0, 0, 1, 0]


def test_folded_increments_and_what_an_interrupted_fold_has_left(chats, tmp_path, clock):
    a_short_life(chats)
    singles = {path: path.read_bytes() for path in files_of(chats)}
    clock.shift += 3 * 3600
    folding.fold(points(store_at(chats)).chains[-1].chain)
    for path, content in singles.items():
        path.write_bytes(content)
    before = every_point(chats, tmp_path)
    erase(chats)
    assert not traces(chats) and every_point(chats, tmp_path) == without(before)


@pytest.mark.parametrize("version", releases.COMMITS)
def test_what_an_earlier_release_has_stored(chats, built_once, tmp_path, version):
    confide(chats, "private")
    releases.modules_of(version, built_once)("statedb_snapshot", path=str(chats))
    for _ in range(2 if version != "0.1.0" else 0):
        confide(chats, "private", turns=2)
        say(chats, "other", "hello")
        releases.command_of(version, built_once)("increment", str(chats), at=time.time())
    folder, before = chats.parent / "state-db-snapshots", every_point(chats, tmp_path)
    assert len(files_with(TRACE, folder)) == len(before) == (1 if version == "0.1.0" else 3)
    erase(chats)
    assert not files_with(TRACE, folder) and every_point(chats, tmp_path) == without(before)


def test_each_snapshot_is_unpacked_once_and_a_spoiled_one_between_them_is_not_touched(chats, monkeypatch):
    taken = []
    for day in range(4):
        confide(chats, "private")
        taken.append(snapshot(chats, label=f"day-{day}")["snapshot"])
        increment(chats)
        say(chats, "other", "hello")
        increment(chats)
    Path(spoiled := taken.pop(1)).write_bytes(b"no archive at all")
    asked, fetch_one = [], archives.fetch
    monkeypatch.setattr(archives, "fetch", lambda path, scratch: asked.append(path) or fetch_one(path, scratch))
    swept = sweep.in_folder(str(snapshots_of(chats.parent)), IDS)
    assert asked == taken[::-1] and set(taken) <= set(swept["rewritten"])
    assert swept["not_reached"][0]["path"] == spoiled and Path(spoiled).read_bytes() == b"no archive at all"
    assert not list(kept_for(chats.parent).rglob(f"{disk.SCRATCH_PREFIX}*"))


def erase_until(step, folder):
    """Dies before that many renames and removals have been made. Returns whether it got to the end."""
    if pid := os.fork():
        return not os.waitpid(pid, 0)[1]
    left = [step]

    def dying(real):
        def call(*given, **named):
            left[0] -= rewrites.PENDING in str(given) or "/increments/0" in str(given)
            return os._exit(9) if left[0] < 0 else real(*given, **named)

        return call

    try:
        os.rename, os.unlink, os.rmdir = map(dying, (os.rename, os.unlink, os.rmdir))
        sweep.in_folder(str(folder), IDS)
    finally:
        os._exit(0)


def test_a_kill_at_any_step_leaves_all_the_points_old_or_all_new(chats, tmp_path):
    a_short_life(chats)
    before, folder, saved = every_point(chats, tmp_path), snapshots_of(chats.parent), tmp_path / "saved"
    shutil.copytree(folder, saved)
    states = []
    for step in range(50):
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
        has_ended = erase_until(step, folder)
        states.append([before, without(before)].index(every_point(chats, tmp_path)))
        assert not sweep.in_folder(str(folder), IDS)["not_reached"] and not traces(chats)
        if has_ended:
            break
    assert has_ended and len(states) > 8 and states == [0] + [1] * step


def test_on_a_full_disk_nothing_changes_and_nothing_is_called_clean(chats, small_disk):
    a_short_life(chats)
    folder = shutil.copytree(snapshots_of(chats.parent), small_disk / "copies")
    before = {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}
    (small_disk / "ballast").write_bytes(bytes(disk.free_bytes(str(small_disk)) - disk.RESERVE - 100_000))
    swept = sweep.in_folder(str(folder), IDS)
    assert "Too little disk" in swept["not_reached"][0]["reason"] and not (swept["clean"] or swept["rewritten"])
    assert {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()} == before
    (small_disk / "ballast").unlink()
    assert not sweep.in_folder(str(folder), IDS)["not_reached"] and not files_with(TRACE, folder)


def test_what_cannot_be_read_stays_and_is_named(chats, tmp_path):
    a_short_life(chats)
    say(chats, "other", "after the gap")
    confide(chats, "private", turns=1)
    increment(chats)
    lean = snapshot(chats, lean=True)["snapshot"]
    spoiled = [files_of(chats)[1], tmp_path / lean]
    for path in spoiled:
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()), 1))
    foreign = snapshots_of(chats.parent) / "state.db-by-hand.gz"
    foreign.write_bytes(gzip.compress(chats.read_bytes()))
    missed = erase(chats, missed=3)["not_reached"]
    assert (
        sorted(each["path"] for each in missed) == sorted(map(str, [*spoiled, foreign])) == [*map(str, traces(chats))]
    )
    assert all(f"remove {each['path']}" in each["step"] for each in missed)
    with disk.scratch(str(tmp_path)) as scratch:
        for path in (*spoiled, foreign):
            path.unlink()
        past_the_gap = unpack(f"{chains_of(chats)[-1]}/chain.json", scratch).path
        assert column(past_the_gap, "SELECT content FROM messages WHERE session_id = 'other'") == ["after the gap"]
    erase(chats)


def test_the_increments_of_a_lost_snapshot_are_not_called_clean(chats):
    a_short_life(chats)
    os.unlink(choice.choose(store_at(chats), "before").source)
    assert erase(chats, missed=1)["not_reached"][0]["path"] == str(chains_of(chats)[0])


def test_the_scratch_files_of_a_killed_run_go_and_those_of_a_running_one_are_named(chats):
    snapshot(chats)
    left = snapshots_of(chats.parent) / f"{disk.SCRATCH_PREFIX}killed"
    left.mkdir()
    (left / "copy.db").write_text(SECRET)
    with disk.scratch(str(chats.parent)) as running:
        shutil.copy(chats, running)
        swept = erase(chats, missed=1)
    assert (swept["removed"], swept["not_reached"][0]["path"]) == ([str(left)], running) and not traces(chats)


def test_a_damaged_original_keeps_what_can_be_read_of_the_other_conversations(chats):
    confide(chats, "private")
    snapshot(chats)
    destroy(chats, leaves_with(chats, "old-3 turn 5:"))
    with closing(sqlite3.connect(chats)) as db:  # these rows are only in the WAL
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("SELECT 1 FROM sessions")
        confide(chats, "private", turns=2)
        say(chats, "late", "only in the WAL")
        saved = {path: path.read_bytes() for path in chats.parent.glob("state.db*") if "shm" not in path.name}
    for path, content in saved.items():
        path.write_bytes(content)
    with Host(chats.parent) as host:
        assert host.recover(settle_seconds=0, accept_loss=-1)["outcome"] == "recovered"
    (old,) = kept_for(chats.parent).glob("state-db-incidents/*/replaced/state.db")
    assert {old, old.parent.parent / "as-built.db"} <= set(traces(chats))
    written_at = old.stat().st_mtime_ns
    erase(chats)
    assert not traces(chats) and old.stat().st_mtime_ns == written_at
    others = "SELECT id, session_id, content FROM messages WHERE session_id NOT IN ('private', 'old-3') ORDER BY id"
    assert query(old, others) == query(chats, others) and query(old, others)[-1][2] == "only in the WAL"
    assert not erase(chats)["rewritten"]


def an_incident(store, **journal):
    folder = kept_for(store.parent) / "state-db-incidents" / "20260301-020000-x"
    (folder / "replaced").mkdir(parents=True)
    begun = {"format": 1, "store": str(store), "state": "end", "steps": [], "verdict": "damaged"}
    (folder / "journal.json").write_text(json.dumps({**begun, **journal}))
    return folder


def test_a_quarantine_loses_their_rows_and_names_those_that_may_be_theirs(chats):
    path = an_incident(chats) / "quarantine.db"
    with closing(Quarantine(str(path))) as quarantine:
        quarantine.keep("old", "messages", 1, "", {"session_id": "private", "content": SECRET}, SECRET.encode())
        quarantine.keep("old", "sessions", 2, "", {"id": "private", "title": SECRET})
        quarantine.keep("old", None, 3, "", [None, "private", SECRET])
        quarantine.keep("old", "messages", 4, "", {"session_id": "private-2", "content": "private"})
        quarantine.keep("old", "messages", 5, "", {"session_id": None, "content": "whose?"})
    assert traces(chats) == [path]
    assert "1 row" in erase(chats, missed=1)["not_reached"][0]["reason"]
    assert not traces(chats) and column(path, "SELECT source_rowid FROM quarantine") == [4, 5]


@pytest.mark.parametrize("journal", [{"state": "swap"}, {"unsaved_views": True}, {}])
def test_an_unfinished_incident_and_a_file_that_is_no_database_stay_as_they_are(chats, journal):
    confide(chats, "private")
    old = an_incident(chats, **journal) / "replaced" / "state.db"
    old.write_bytes(chats.read_bytes() if journal else SECRET.encode() * 999)
    before = old.read_bytes()
    assert str(old).startswith(erase(chats, missed=1)["not_reached"][0]["path"]) and old.read_bytes() == before


@pytest.mark.root
def test_what_is_staged_for_the_upload_is_erased_and_still_rebuilds(chats, tmp_path):
    offsite = Offsite(chats.parent).make_repository()
    a_short_life(chats)
    (chats.parent / "workspace").mkdir()
    shutil.copy(chats, chats.parent / "workspace" / "copy.db")
    home = offsite.store()
    assert not send.send(home, {"state.db": home}, [], every=10**10)["problems"]
    top = snapshots_of(chats.parent) / "offsite" / "databases"
    assert {each.relative_to(top).parts[0] for each in files_with(TRACE, top)} == {"stores", "others"}
    fetched = shutil.copytree(top, tmp_path / "fetched" / "one")
    erase(chats)
    assert not sweep.in_folder(str(fetched.parent), IDS)["not_reached"] and not files_with(TRACE, fetched)
    assert not traces(chats)
    assert not column(
        shutil.copy(next(fetched.glob("stores/*/base.db")), tmp_path),
        "SELECT 1 FROM sqlite_master WHERE name = 'messages_fts'",
    )
    listed = json.loads((fetched / "contents.json").read_text())
    assert all(fetch.holds(str(fetched / "others"), each) for each in listed["databases"].values())
    staged = listed["stores"]["state.db"]
    made = fetch.as_of(str(fetched), staged, fetch.FOREVER)
    delete(chats, "private")
    assert rows(made["path"])["messages"] == rows(chats)["messages"] and made["counts"] == staged["counts"]
    hold(chats, "new")
    increment(chats)
    assert not send.send(home, {"state.db": home}, [], every=10**10)["problems"]
