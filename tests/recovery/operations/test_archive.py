"""Old conversations go into an archive, and come back from it."""

import json
import os
import shutil
import time
from functools import partial

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill, retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.archived import age, write
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.archived import shelf
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import BadSetting, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import mounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import prepare
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import archive as builder
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations.request import BuildRequest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings
from ansible_collections.hermes_ops.statedb.plugins.module_utils.writer import apply
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull_archives import pull_archives

from testbed.hermes import hermes_python
from tests.support.archiving import ANCIENT, ARCHIVE, DAY, add_ended, archives_of, backdate, sessions, spoil, whole
from tests.support.conversations import begin_anew, delete, hold, said, say
from tests.support.host import Host
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, destroy, digests, query, run_sql, statedb, tree
from tests.support.watchdog import Watchdog


@pytest.fixture
def host(chats):
    backdate(chats, ANCIENT)
    with Host(chats.parent) as host:
        yield host


def done(host, **options):
    result = host.recover(**options)
    assert result["outcome"] == "recovered", result["summary"]
    return result


def command(host, name, *words):
    return statedb(name, host.home, *words, "--hermes-python", hermes_python())


def chosen(store, days=90):
    limit = age.cutoff(store_at(store), days * DAY)
    with apply.editing(str(shutil.copy(store, store.parent.parent / "looked-at.db"))) as copy:
        return set(age.select(copy, limit, ()).conversations)


def drafted(store, work, names=ANCIENT):
    work.mkdir()
    with apply.editing(str(shutil.copy(store, work / "copy.db"))) as copy:
        wanted = {name: each for name, each in age.described(copy).items() if name in names}
    made = write.draft(str(work / "copy.db"), wanted, shelf.of(store_at(store)), str(store), 0, str(work / "draft"))
    return write.shelve(made, store_at(store).snapshots)


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ("90d", 90),
        ("90 Days", 90),
        ("12 weeks", 84),
        ("3 months", 93),
        ("1y 6mo", 552),
        ("off", 0),
        (False, 0),
        ("", 0),
    ],
)
def test_ages_as_people_type_them(typed, days):
    assert quantities.age(typed, "it") == days * DAY


@pytest.mark.parametrize("typed", ["90", 90, "3m", "-90d", "soon", True, "0d"])
def test_an_age_that_could_be_misread_is_refused(typed):
    with pytest.raises(BadSetting, match="such as 90d"):
        quantities.age(typed, "it")


def test_under_a_live_writer_and_back_exactly_with_the_command(host):
    run_sql(
        host.store,
        "UPDATE sessions SET parent_session_id = 'old-1', title = 'Żółw' WHERE id = 'old-2';"
        "UPDATE messages SET content = 'zebrafinch', reasoning = x'00ff' WHERE id = 45;"
        "INSERT INTO session_model_usage (session_id, model) VALUES ('old-2', 'm')",
    )
    before, size, untouched = (
        {each: whole(host.store, each) for each in sessions(host.store)},
        host.store.stat().st_size,
        digests(host.home),
    )
    preview = command(host, "archive", "--check")
    assert "Old enough to archive: 12 conversations with 240 messages" in preview.stdout
    assert digests(host.home) == untouched and not archives_of(host.store)
    host.start()
    controls = ("--stop-command", host.stop_command, "--start-command", host.start_command)
    ran = command(host, "archive", "--before-stop", "exit 3", *controls)
    assert ran.returncode == 1 and len(host.pids) == 1 and "Archived:" not in ran.stdout, ran.stdout + ran.stderr
    ran = command(host, "archive", "--after", "3 months", "--after-start", "echo it is $STATEDB_OUTCOME", *controls)
    assert "it is recovered" in ran.stderr
    assert ran.returncode == 0 and "Archived: 12 conversations with 240 messages" in ran.stdout, ran.stdout + ran.stderr
    host.wait_for_commits()
    host.assert_no_commit_lost()
    host.stop()
    assert sessions(host.store) == {*before, "testbed-writer"} - set(ANCIENT)
    assert host.store.stat().st_size < size and b"zebrafinch" not in host.store.read_bytes()
    assert "is left to archive" in command(host, "archive").stdout and len(archives_of(host.store)) == 1

    (found,) = json.loads(command(host, "find", "zebrafinch", "--json").stdout)["conversations"]
    assert (found["id"], found["archived"]) == ("old-2", True) and archives_of(host.store)[0].path in found["restore"]
    assert json.loads(command(host, "find", "--deleted", "--json").stdout)["total"] == 0
    command(host, "restore", "--session", "old-5", "--at", "latest", "--output", host.outside / "one.db")
    assert whole(host.outside / "one.db", "old-5") == before["old-5"]
    ran = command(host, "restore", "--in-place", "--session", "old-2")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert sessions(host.store) & set(ANCIENT) == {"old-1", "old-2"}
    assert all(whole(host.store, each) == before[each] for each in before.keys() & sessions(host.store))
    assert column(host.store, "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'zebrafinch'") == [45]
    assert archives_of(host.store)[0].left() == set(ANCIENT) - {"old-1", "old-2"}


def test_every_layout_comes_back_with_every_value(either, tmp_path):
    store = shutil.copy(either.newest, tmp_path / "state.db")
    run_sql(store, "DELETE FROM gateway_routing; UPDATE sessions SET ended_at = started_at")
    names, first, second = sessions(store), tmp_path / "first", tmp_path / "second"
    request = BuildRequest(shelves=[str(tmp_path / "backups")], labels={str(store): str(store)})
    request.cutoff = {"at": time.time() + DAY, "message_id": -1, "note": ""}
    first.mkdir()
    report = builder.archive(str(store), request, str(first))
    builder.shelve(str(first), request)
    assert report["archived"]["conversations"] > len(names) / 2 > len(sessions(first / "new.db"))
    second.mkdir()
    request.named = [shelf.in_folder(request.shelves[0]).all[0].path]
    request.sessions, request.labels = sorted(names - sessions(first / "new.db")), {str(first / "new.db"): str(store)}
    assert builder.bring_back(str(first / "new.db"), request, str(second))["complete"]
    for table in ("sessions", "messages"):
        every = f"SELECT * FROM {table} ORDER BY id"
        assert query(second / "new.db", every) == query(store, every)


def test_what_is_alive_or_needed_stays(host):
    add_ended(host.store, "odd", 3)
    run_sql(
        host.store,
        "UPDATE sessions SET parent_session_id = 'old-0' WHERE id = 'old-1';"
        "UPDATE sessions SET parent_session_id = 'old-1' WHERE id = 'old-19';"
        "UPDATE sessions SET parent_session_id = 'old-18' WHERE id = 'old-11';"
        "UPDATE sessions SET ended_at = NULL WHERE id = 'old-2';"
        "UPDATE messages SET timestamp = strftime('%s') WHERE id = 61;"
        """INSERT INTO gateway_routing VALUES ('', 'chat', '{"session_id": "old-4"}', 0);"""
        "INSERT INTO async_delegations (delegation_id, origin_session, state, dispatched_at, updated_at)"
        " VALUES ('d', 'old-5', 'running', 0, 0);"
        "ALTER TABLE sessions ADD pinned; UPDATE sessions SET pinned = 1 WHERE id = 'old-6';"
        "UPDATE sessions SET started_at = 5, ended_at = 9 WHERE id = 'odd-0';"
        "UPDATE messages SET timestamp = 7 WHERE session_id = 'odd-0';"
        "UPDATE sessions SET ended_at = 'yesterday' WHERE id = 'odd-1'",
    )
    assert chosen(host.store) == {*ANCIENT[7:], "odd-2"}


def test_a_wrong_clock_ages_nothing(host, monkeypatch):
    run_sql(host.store, "UPDATE sessions SET ended_at = started_at + 60")
    real = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + 400 * DAY)
        assert chosen(host.store) == set(ANCIENT)
    snapshot(host.store)
    add_ended(host.store, "while-it-was-behind", 1)
    assert chosen(host.store) == set(ANCIENT)
    # Hermes has written under the wrong clock too, so only the backups show it.
    monkeypatch.setattr(time, "time", lambda: real() + 400 * DAY)
    os.utime(host.store, (time.time(), time.time()))
    assert chosen(host.store) == set(ANCIENT)
    assert "the clock may have jumped" in age.cutoff(store_at(host.store), DAY)["note"]


def test_without_backups_the_conversations_show_a_clock_that_has_jumped(host, monkeypatch):
    run_sql(host.store, "UPDATE sessions SET ended_at = started_at + 60")
    (host.home / "config.yaml").touch()
    real = time.time

    def chat_after(days):
        monkeypatch.setattr(time, "time", lambda: real() + days * DAY)
        hold(host.store, f"day-{days}")
        os.utime(host.store, (time.time(), time.time()))

    for days in (400, 400.5):
        chat_after(days)
        assert chosen(host.store) == set(ANCIENT)
    assert "the conversations pause there" in age.cutoff(store_at(host.store), DAY)["note"]
    chat_after(401.1)
    assert chosen(host.store) == {f"old-{number}" for number in range(20)}


def test_what_hermes_uses_meanwhile_stays_and_a_rollback_brings_back_the_rest(host):
    prepared = host.prepare(**ARCHIVE)
    say(host.store, "old-0", "are you still there?")
    run_sql(
        host.store,
        "UPDATE sessions SET ended_at = NULL WHERE id = 'old-1'; UPDATE sessions SET title = 'kept' WHERE id = 'old-2';"
        "INSERT INTO sessions (id, source, started_at, parent_session_id) VALUES ('branch', 'cli', 1.8e9, 'old-3')",
    )
    before = said(host.store)
    assert host.commit(prepared, **ARCHIVE)["outcome"] == "recovered"
    assert said(host.store) == [each for each in before if each[0] not in ANCIENT[4:]]
    assert [each.left() for each in archives_of(host.store)] == [set(ANCIENT[4:])]
    say(host.store, "since", "written afterwards")
    done(host, operation="rollback")
    assert set(said(host.store)) == {*before, ("since", "user", "written afterwards")}
    assert [each.left() for each in archives_of(host.store)] == [set()]


def test_nothing_leaves_unless_the_archive_reads_back(host, tmp_path, monkeypatch):
    prepared, before = host.prepare(**ARCHIVE), said(host.store)
    os.truncate(archives_of(host.store)[0].path, 100)
    assert host.commit(prepared, **ARCHIVE)["code"] == "bad_archive" and said(host.store) == before
    cut_out = write._cut_out

    def with_a_changed_letter(source, ids, target):
        counts = cut_out(source, ids, target)
        run_sql(target, "UPDATE messages SET role = 'usar' WHERE id = 7")
        return counts

    monkeypatch.setattr(write, "_cut_out", with_a_changed_letter)
    with pytest.raises(StatedbError, match="does not read back"):
        drafted(host.store, tmp_path / "work")


def test_no_alarm_but_for_a_damaged_archive(host, receiver):
    """These are so young, and so many, that deleting them would be reported."""
    names = [f"old-{number}" for number in range(12, 19)]
    backdate(host.store, names, days=3)
    jobs = Watchdog(host.home, receiver)
    jobs.run()
    earlier = points(store_at(host.store)).manifests[0]
    done(host, operation="compact", archive_after=2 * DAY)
    assert sessions(host.store) == {"old-19"}
    # As if there had been no room for the snapshot that follows.
    last = points(store_at(host.store)).manifests[-1]
    assert last["archived"] == 380 and last != earlier
    retention.remove([points(store_at(host.store)).snapshots()[-1].backup])
    assert jobs.events("watch") + jobs.events("increment") + jobs.events() == []
    assert command(host, "probe").returncode == 0
    tried = command(host, "drill")
    assert tried.returncode == 0 and "old): Hermes opened it with 19 sessions, 380 messages" in tried.stdout
    (archive,) = archives_of(host.store)
    retention.rotate(store_at(host.store), retention.Policy(days=1, increments=0, max_bytes=1))
    assert not archive.problem()
    spoil(archive)
    (alert,) = jobs.run("health")
    assert "an archive of conversations is damaged" in json.dumps(alert) and archive.path in json.dumps(alert)
    assert [each["problem"] for each in listing.of(store_at(host.store))["copies"] if each["kind"] == "archive"] == [
        "it does not match its checksum"
    ]
    assert archive.path in command(host, "probe").stdout
    assert command(host, "find", "ladder").returncode == 1
    assert host.prepare(operation="restore", sessions=["old-3"])["code"] == "bad_archive"
    tried = command(host, "drill")
    assert tried.returncode == 2 and f"FAILED: the archives. The archive {archive.path} does not" in tried.stdout


def test_an_archive_is_found_under_other_settings_and_missed_if_it_is_gone(host, receiver, tmp_path):
    before, first = whole(host.store, "old-3"), tmp_path / "first"
    assert command(host, "archive", "--dest", first).returncode == 0
    moved_on = store_at(host.store).given(Wanted(snapshot_dir=str(tmp_path / "second")))
    (archive,) = shelf.of(moved_on).all
    assert archive.snapshots == str(first) and archives_of(host.store) == [archive]
    done(host, operation="restore", sessions=["old-3"])
    assert whole(host.store, "old-3") == before

    jobs = Watchdog(host.home, receiver)
    jobs.run()
    first.rename(tmp_path / "unmounted")
    (alert,) = jobs.run("health")
    assert f"{archive.folder} is missing" in json.dumps(alert)
    assert "is missing" in drill._of_archives(moved_on)[0]["problem"]
    assert host.prepare(operation="restore", sessions=["old-4"])["code"] == "bad_archive"
    os.unlink(shelf.of(moved_on).unread[0].rpartition("remove ")[2].rstrip(")"))
    assert shelf.of(moved_on) == ([], [])


def test_an_archive_that_a_renamed_home_has_left_behind_is_named(host, tmp_path):
    assert command(host, "archive", "--dest", tmp_path / "named").returncode == 0
    (archive,) = archives_of(host.store)
    host.home.rename(tmp_path / "renamed")
    (tmp_path / ".statedb" / "home-home").rename(tmp_path / ".statedb" / "home-renamed")
    store = store_at(tmp_path / "renamed" / "state.db")
    (clause,) = shelf.of(store).unread
    shutil.copytree(os.path.dirname(archive.folder), clause.rpartition("once it is in ")[2])
    assert shelf.of(store).left().keys() == set(ANCIENT) and not shelf.of(store).unread


def test_another_database_is_only_compacted(host):
    board = host.home / "kanban.db"
    run_sql(board, "CREATE TABLE tasks (title); INSERT INTO tasks VALUES ('a'), (zeroblob(3000000))")
    run_sql(board, "DELETE FROM tasks WHERE rowid = 2")
    ran = statedb("archive", board, "--hermes-python", hermes_python())
    assert ran.returncode == 0 and board.stat().st_size < 100_000, ran.stdout + ran.stderr
    assert column(board, "SELECT title FROM tasks") == ["a"] and not archives_of(host.store)


def test_no_archive_goes_where_it_would_not_last(host, tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "is_passing", lambda path: "in-memory" in path)
    store = store_at(host.store).given(Wanted(python=str(hermes_python()), snapshot_dir=str(tmp_path / "in-memory")))
    for attempt in (prepare.predict, prepare.prepare):
        assert "would not outlast a reboot" in attempt(store, Settings(**ARCHIVE))["msg"]
    assert not shelf.of(store).all


def test_of_two_versions_the_later_comes_back(host, tmp_path):
    store = store_at(host.store)
    for number, names in enumerate((["old-1", "old-2"], ["old-2"])):
        run_sql(host.store, f"UPDATE sessions SET title = 'version {number}' WHERE id = 'old-2'")
        drafted(host.store, tmp_path / str(number), names).note_left(names)
    before = {each: whole(host.store, each) for each in ("old-1", "old-2")}
    delete(host.store, "old-[12]")
    assert len(shelf.of(store).all) == 2
    ran = command(
        host, "restore", "--session=old-1", "--session=old-2", "--at", "latest", "--output", tmp_path / "both.db"
    )
    assert "'old-1' is not in the same archive" in ran.stdout + ran.stderr
    done(host, operation="restore", sessions=["old-1", "old-2"])
    assert {each: whole(host.store, each) for each in before} == before


@pytest.mark.parametrize("whose", ["ours", "another's"])
def test_a_deleted_conversation_is_merged_from_a_file_outside_the_catalog(chats, tmp_path, whose):
    copy, before = shutil.copy(chats, tmp_path / "copy.db"), said(chats)
    if whose != "ours":
        run_sql(copy, "UPDATE sessions SET started_at = started_at + 9; UPDATE messages SET timestamp = timestamp + 9")
        run_sql(copy, "UPDATE messages SET content = 'other'")
    delete(chats, "old-7")
    with Host(chats.parent) as host:
        merge = {"operation": "merge", "restore_from": str(copy), "sessions": ["old-7"], "confirm": "one"}
        if whose == "ours":
            done(host, **merge)
            assert said(chats) == before
        else:
            assert "a copy of another store" in host.prepare(**merge)["msg"]


@pytest.mark.parametrize("accident", ["damage", "wipe", "wipe, and a damaged archive"])
def test_a_recovery_from_older_snapshots_leaves_them_archived(chats, accident):
    names = [f"old-{number}" for number in range(0, 20, 2)]
    backdate(chats, names)
    with Host(chats.parent) as host:
        everything = said(chats)
        done(host, **ARCHIVE)
        retention.remove([points(store_at(chats)).snapshots()[-1].backup])
        expected = said(chats)
        if accident == "damage":
            indexes = column(chats, "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = 'messages'")
            pages = [page for name in (*indexes, "sessions") for page in tree(chats, name).leaves]
            destroy(chats, [*tree(chats, "messages").leaves[1:-1], *pages])
        else:
            begin_anew(chats)
        if "archive" in accident:
            spoil(archives_of(chats)[0])
        report = done(host, accept_loss=-1)["report"]
    assert said(chats) == (everything if "archive" in accident else expected)
    assert sessions(chats) == {each[0] for each in said(chats)}
    assert report["message_loss"]["lost"] == 0


def test_an_archive_is_pulled_and_follows_an_erasure(host, tmp_path):
    store, here = store_at(host.store), tmp_path / "pulled"
    run_sql(host.store, "UPDATE messages SET content = 'zebrafinch' WHERE session_id = 'old-3'")
    archive = drafted(host.store, tmp_path / "work")

    def pull():
        before = {"changed": False, "pulled": [], "summary": ""}
        read = partial(transfer.read_piece, store)
        return pull_archives(transfer.offer_archives(store), str(here), read, before, dry_run=False)

    assert pull()["changed"] and not pull()["changed"]
    assert write.drop(archive, ["old-3"], str(tmp_path))
    assert not write.drop(shelf.read(archive.folder), ["old-3"], str(tmp_path))
    assert pull()["changed"]
    (copy,) = shelf.in_folder(str(here)).all
    assert [each.name for each in here.rglob("*.gz")] == [os.path.basename(copy.path)]
    with open(unpacked := copy.unpacked(str(tmp_path)), "rb") as file:
        assert b"zebrafinch" not in file.read()
    assert sessions(unpacked) == set(copy.record["conversations"]) == set(ANCIENT) - {"old-3"}
    spoil(copy)
    assert pull()["changed"] and not copy.problem()
    shutil.rmtree(here)
    spoil(shelf.read(archive.folder))
    assert pull()["failed"] and not list(here.rglob("*.gz"))


def test_the_playbooks(host):
    before = whole(host.store, "old-3")
    host.start()
    hook = host.outside / "hook.yml"
    hook.write_text("- ansible.builtin.debug:\n    msg: the hook ran\n")
    ran = host.play("maintenance", statedb_archive_after="90d", statedb_pre_stop_tasks=str(hook))
    assert ran.returncode == 0 and "Archived: 12 conversations" in ran.stdout and "the hook ran" in ran.stdout, (
        ran.stdout
    )
    assert any("Archived: 12 conversations" in each.read_text() for each in host.outside.glob("reports/**/*.md"))
    ran = host.play("restore", "-e", "statedb_sessions=old-3", statedb_archive_after="90d")
    assert ran.returncode == 0, ran.stdout
    assert whole(host.store, "old-3") == before
