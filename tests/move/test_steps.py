"""The engine's steps, in the role's order. tests/crash kills them at every point."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import take
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, fence
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import containers, programs
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move import steps

from tests.backups.offsite.test_contents import PROVIDER
from tests.move.conftest import SECRET
from tests.support import conversations
from tests.support.increments import increment
from tests.support.moves import Move
from tests.support.offsite import make_database, put
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, digests, query, run_sql

pytestmark = pytest.mark.slow

NAMES = ("state.db", "kanban.db")
LAYOUT = (
    "SELECT * FROM schema_version",
    "SELECT key FROM state_meta WHERE key = 'later'",
    "PRAGMA table_info(sessions)",
)
MIGRATION = """
import sqlite3, sys
sqlite3.connect(sys.argv[1], 30).executescript(
    "UPDATE schema_version SET version = 99; INSERT INTO state_meta VALUES ('later', 1); ALTER TABLE sessions ADD mood"
)
"""


class WorkstationDied(BaseException):
    pass


def dying_at(name):
    def before(step):
        if step == name:
            raise WorkstationDied

    return before


def has_all(host, *acked):
    return {each for part in acked for each in part} <= set(column(host.store, "SELECT content FROM messages"))


def test_a_whole_home_moves_and_the_old_one_is_left_as_it_was(old, new, tmp_path):
    work = old.home / "profiles" / "work"
    work.mkdir(parents=True)
    conversations.build(tmp_path / "built")
    shutil.copy(tmp_path / "built" / "state.db", work)
    for store in (old.store, work / "state.db"):
        snapshot(store)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "SKILL.md").write_text("kept outside")
    (old.home / "skills").symlink_to(tmp_path / "notes")
    (old.home / "scripts" / "full.sh").symlink_to(old.home / "scripts" / "run.sh")
    for name in (
        "browser-profile/Cookies",
        "hermes-agent/cli.py",
        "workspace/doomed",
        os.fsdecode(b"workspace/\xff\n"),
    ):
        (old.home / name).parent.mkdir(exist_ok=True)
        (old.home / name).write_text("x")
    (old.home / "config.yaml").write_text(f"terminal:\n  cwd: {old.home}/workspace\nkey: /{SECRET}\n")
    new.home.mkdir()
    (new.home / "config.yaml").write_text("of the installer")
    (new.home / "state.db-wal").touch()
    at_the_stop = {}

    def before(step):
        if step == "stop":
            (old.home / "workspace" / "doomed").unlink()
            (old.home / "memories" / "MEMORY.md").write_text("late")
        if step == "release":
            at_the_stop.update(digests(old.home))

    with closing(sqlite3.connect(old.home / "kanban.db", isolation_level=None)) as board:
        board.executescript(
            "PRAGMA journal_mode = wal; CREATE TABLE tasks (title); INSERT INTO tasks VALUES ('in the WAL')"
        )
        move = Move(old, new, before)
        assert move.run(), move.error
        assert digests(old.home) == at_the_stop and not old.is_running
    new.wait_for_commits()
    assert has_all(new, old.acked) and column(new.home / "kanban.db", "SELECT * FROM tasks") == ["in the WAL"]
    assert move.sent[2] < move.sent[0] / 2
    for name in ("workspace", "scripts", "memories", "browser-profile"):
        assert digests(new.home / name) == digests(old.home / name)
    assert [(new.home / name).stat().st_mode & 0o777 for name in (".env", "scripts/run.sh")] == [0o600, 0o750]
    assert os.readlink(new.home / "scripts" / "full.sh") == "run.sh"
    assert (new.home / "skills" / "SKILL.md").read_text() == "kept outside" and not (new.home / "skills").is_symlink()
    assert not (new.home / "hermes-agent").exists() and "hermes-agent: programs" in move.said
    assert [each.read_text() for each in new.home.glob("state-db-rebuild/*/config.yaml")] == ["of the installer"]
    assert f"config.yaml, line 2, cwd: {old.home}/workspace" in move.said and SECRET not in move.said
    for name in ("state.db", "profiles/work/state.db"):
        assert len(points(store_at(new.home / name)).all) == 1
    increment(new.store)
    assert len(points(store_at(new.store)).all) > 1
    new.assert_healthy()
    assert fence.moved_to(store_at(old.store)) == "new" and not fence.read(store_at(new.store))
    assert Move(old, new).run() and (len(old.pids), len(new.pids)) == (1, 1)


def test_backups_in_a_folder_of_the_operators_are_found_under_the_new_path(old, new, tmp_path):
    here, there = ({"snapshot_dir": str(tmp_path / name)} for name in "ab")
    run_sql(old.home / "kanban.db", "CREATE TABLE tasks (title)")
    for name in NAMES:
        take.snapshot(discovery.store_at(str(old.home / name), Wanted(**here)))
    assert Move(old, new, old_wants=here, new_wants=there).run()
    assert [len(points(discovery.store_at(str(new.home / name), Wanted(**there))).all) for name in NAMES] == [1, 1]


def test_a_new_host_with_conversations_is_refused(old, new):
    new.home.mkdir()
    conversations.build(new.home)
    before = digests(new.home)
    with pytest.raises(StatedbError, match="has conversations") as refusal:
        Move(old, new).run()
    assert refusal.value.code == "home_in_use" and digests(new.home) == before and old.is_running


def test_one_home_under_two_names_is_refused(old):
    move = Move(old, type("Same", (), vars(old))())
    with pytest.raises(StatedbError, match="the same machine"):
        move.plan()


def test_a_new_host_without_a_service_is_refused(old, new):
    new.start_command = new.stop_command = None
    with pytest.raises(StatedbError, match="has no service"):
        Move(old, new).plan()


def test_a_service_that_is_gone_by_the_start_sends_the_home_back(old, new):
    def before(step):
        if step == "start":
            new.start_command = new.stop_command = None

    move = Move(old, new, before)
    assert not move.run() and move.error.code == "no_start_command"
    old.wait_for_commits()


def test_a_slow_container_engine_is_waited_for_and_a_silent_one_is_refused(old, new, monkeypatch):
    patiences, run = [], programs.run

    def silent(command, patience, *more, **options):
        if command[0] != "docker":
            return run(command, patience, *more, **options)
        patiences.append(patience)
        return run(["sleep", "60"], 0.01)

    monkeypatch.setattr(containers, "engines", lambda: ["docker"])
    monkeypatch.setattr(programs, "run", silent)
    with pytest.raises(StatedbError, match="docker did not list its containers"):
        Move(old, new).plan()
    assert min(patiences) > containers._GLANCE


def test_a_daemon_that_is_off_is_refused_only_for_a_containers_home(old, new, monkeypatch):
    monkeypatch.setattr(containers, "engines", lambda: ["false"])
    move = Move(old, new)
    move.take("plan_old", old)
    assert "WARNING: false does not answer" in move.said
    monkeypatch.setattr(containers, "is_on_a_volume", lambda _: True)
    with pytest.raises(StatedbError, match="false did not list its containers"):
        move.plan()


def test_damage_is_found_before_the_stop(old, new):
    def before(step):
        if step == "prepare":
            old.stop()
            old.damage_unseen()
            old.start_plainly()

    move = Move(old, new, before)
    assert not move.run() and move.error.code == "recover_first"
    assert len(old.pids) == 2 and old.is_running and not new.pids and not fence.read(store_at(old.store))


def test_a_new_host_with_an_older_hermes_is_refused_before_the_stop(old, new):
    run_sql(old.store, "UPDATE schema_version SET version = 99")
    move = Move(old, new)
    assert not move.run() and "migrated this store to layout 99" in str(move.error) and len(old.pids) == 1


def test_the_plan_names_a_process_that_no_way_back_can_start(old, new):
    move = Move(old, new)
    old.start_command = old.stop_command = None
    request = move.request(old)
    request.settings.end_foreign_holders = True
    assert "stays so if the move fails" in str(steps.take("plan_old", request)["summary"])


def test_a_write_after_the_stop_keeps_the_home_from_being_handed_over(old, new):
    def before(step):
        if step == "release":
            conversations.say(old.store, "late", "after the last copy")

    move = Move(old, new, before)
    assert not move.run() and "has changed after the stop" in str(move.error) and not new.pids
    old.wait_for_commits()
    assert Move(old, new).run() and has_all(new, old.acked, ["after the last copy"])


def fail_after_storing(host, then="true"):
    works = host.start_command
    host.start_command += f"; until [ -s {host.outside}/acks ]; do sleep 0.1; done; {then}; exit 3"
    return works


def test_only_the_conversations_of_a_failed_start_are_merged_and_only_once(old, new, tmp_path):
    (tmp_path / "migrate.py").write_text(MIGRATION)
    works = fail_after_storing(new, f"{sys.executable} {tmp_path / 'migrate.py'} {new.store}")
    conversations.hold(old.store, "doomed")
    layout = [query(old.store, each) for each in LAYOUT]

    def before(step):
        if step == "merge_back":
            conversations.delete(old.store, "doomed*")

    failed = Move(old, new, before)
    assert not failed.run() and "They were added" in failed.said, failed.said
    old.wait_for_commits()
    old.assert_no_commit_lost()
    assert has_all(old, new.acked) and not column(old.store, "SELECT id FROM sessions WHERE id GLOB 'doomed*'")
    assert [query(old.store, each) for each in LAYOUT] == layout
    new.start_command, move = works, Move(old, new)
    assert move.run() and "before it failed" not in move.said and has_all(new, old.acked, new.acked)


def test_messages_that_a_killed_run_did_not_merge_are_named_and_not_merged_later(old, new):
    works = fail_after_storing(new)
    with pytest.raises(WorkstationDied):
        Move(old, new, dying_at("begin_back")).run()
    assert not new.is_running and fence.read(store_at(new.store))
    new.start_command, again = "false", Move(old, new)
    assert not again.run() and "A copy of that store is now on old" in again.said
    assert not set(new.acked) & set(column(old.store, "SELECT content FROM messages"))
    strays, new.start_command = new.acked, works
    old.wait_for_commits()
    (old.home / "scripts" / "run.sh").unlink()
    move = Move(old, new)
    assert move.run() and has_all(new, old.acked) and not (new.home / "scripts" / "run.sh").exists()
    (kept,) = (each for each in new.home.glob("state-db-rebuild/failed-move-*/state.db") if str(each) in move.said)
    assert set(strays) <= set(column(kept, "SELECT content FROM messages"))


def test_the_old_host_stays_stopped_while_the_new_one_may_run(old, new):
    def before(step):
        if step in ("start", "withdraw"):
            raise StatedbError("unreachable")

    with pytest.raises(StatedbError, match="may run on new"):
        Move(old, new, before).run()
    assert len(old.pids) == 1 and fence.read(store_at(old.store))


def test_a_handover_is_void_once_the_old_home_was_used_again(old, new):
    with pytest.raises(WorkstationDied):
        Move(old, new, dying_at("start")).run()
    subprocess.run(fence.how_to_lift(store_at(old.store)), shell=True, check=True)
    old.start_plainly()
    assert Move(old, new).run() and has_all(new, old.acked)


def test_a_start_that_comes_late_does_nothing_once_the_old_host_serves_again(old, new):
    move = Move(old, new)
    move.plan()
    move.hand_over()
    released = move.standing[old]
    move.take("withdraw", new)
    move.take("resume", old)
    with pytest.raises(StatedbError):
        move.take("start", new, other=released)
    assert not new.pids and old.is_running


def test_a_home_moves_back_without_what_was_deleted_meanwhile(old, new):
    programs = ("hermes-agent/cli.py", "bin/uv", "tools/env/pyvenv.cfg")
    put(old.home, dict.fromkeys((*programs, "bin/mine", "tools/mine", "profiles/work/.env"), "x"))
    snapshot(old.store)
    assert Move(old, new).run()
    deleted = ("bin/mine", "tools/mine", "scripts/run.sh")
    for name in deleted:
        (new.home / name).unlink()
    shutil.rmtree(new.home / "profiles" / "work")
    new.wait_for_commits()

    def unreachable(step):
        if step == "check":
            raise StatedbError("unreachable")

    failed = Move(new, old, unreachable)
    assert not failed.run() and "give up" not in failed.said and (old.home / "scripts/run.sh").exists()
    assert f"waits for the next run in {old.home}/state-db-rebuild/arriving" in failed.said
    back = Move(new, old)
    assert back.run(), back.error

    old.wait_for_commits()
    assert has_all(old, new.acked) and not new.is_running and len(points(store_at(old.store)).all) == 1
    (aside,) = old.home.glob("state-db-rebuild/moved-away-*")
    assert str(aside) in back.said and all((old.home / name).exists() for name in programs)
    for name in (*deleted, "profiles/work"):
        assert (aside / name).exists() and not (old.home / name).exists()


def test_a_home_that_was_used_after_it_moved_away_is_not_set_aside(old, new):
    assert Move(old, new).run()
    conversations.say(old.store, "late", "on the old host")
    with pytest.raises(StatedbError, match="has conversations"):
        Move(new, old).plan()


def test_an_ended_move_does_not_vouch_for_a_host_that_the_home_has_left_since(old, new):
    assert Move(old, new).run()
    fence.mark_moved(store_at(new.store), "third")
    with pytest.raises(StatedbError, match="has moved to third"):
        Move(old, new).run()


def test_the_memory_providers_files_move_there_and_back(old, new, tmp_path, monkeypatch):
    here, there = tmp_path / "here", tmp_path / "there"
    put(here, {".mine/facts": "first", ".mine/forgotten": "x"})
    there.mkdir()
    put(old.home, {"config.yaml": "memory: {provider: mine}", "plugins/mine/__init__.py": PROVIDER})
    put(old.home, {".env": "MINE=~/.mine"})

    class AsTwoUsers(Move):
        def request(self, host):
            monkeypatch.setenv("HOME", str(here if host is old else there))
            return super().request(host)

    with make_database(here / ".mine" / "cards.db", 7):
        assert AsTwoUsers(old, new).run()
    assert column(there / ".mine" / "cards.db", "SELECT count(*) FROM cards") == [7]
    (there / ".mine" / "forgotten").unlink()
    put(there, {".mine/facts": "second"})
    run_sql(there / ".mine" / "cards.db", "DELETE FROM cards WHERE id > 2")

    back = AsTwoUsers(new, old)
    assert back.run() and "WARNING: these files" not in back.said, back.said
    assert (here / ".mine" / "facts").read_text() == "second" and not (here / ".mine" / "forgotten").exists()
    assert column(here / ".mine" / "cards.db", "SELECT count(*) FROM cards") == [2]
