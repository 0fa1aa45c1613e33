"""A board, the memory store and a plugin's database go through the same sequence as the session store."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.increments import take as increments
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import points
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.services import Controls
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import locking, plan, prepare, retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.journal import STOP, Journal
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

from testbed import pages
from testbed.hermes import TESTBED, hermes_python, write_config
from tests.support.holders import CONNECTION, holding
from tests.support.host import Host, wait_for
from tests.support.other_databases import made, rows
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, destroy, query, run_sql, tree

pytestmark = pytest.mark.slow

SHED = "kanban/boards/shed/kanban.db"
COMMENT = "INSERT INTO task_comments (task_id, author, body, created_at) VALUES ('t_1', 'me', '{}', 1)"
VISITOR = """
import sqlite3, sys, time
for number in range(10**6):
    with sqlite3.connect(sys.argv[1], timeout=60) as db:
        db.execute("INSERT INTO notes (body) VALUES (?)", (f"visit {number}",))
    db.close()
    print(f"visit {number}", flush=True)
    time.sleep(0.03)
"""
NOTES = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE INDEX by_body ON notes (body);
CREATE TABLE other (a); CREATE INDEX by_a ON other (a); INSERT INTO notes (body) VALUES ('one'), ('two');
"""


@pytest.fixture
def home(chats):
    return chats.parent


@pytest.fixture
def board(built_once, home):
    return made(built_once, "garden", home / "kanban.db")


def settings(host=None, **options):
    controls = Controls((), host.stop_command, host.start_command) if host else Controls()
    return Settings(controls=controls, settle_seconds=0, host_name="one", confirm=["one"], **options)


def begin(path, **options):
    return run.begin(store_at(path), settings(**options))


def commit(path, prepared, **options):
    assert prepared["outcome"] == "ready", prepared["summary"]
    (result,) = run.commit([(store_at(path), prepared["incident"])], settings(**options))
    assert result["outcome"] == "recovered", result["summary"]
    return result


def operate(path, **options):
    return commit(path, begin(path, **options), **options)


def damage(path, name):
    destroy(path, tree(path, name).leaves[-1:])


def test_lost_rows_need_consent_until_an_increment_has_them(board):
    run_sql(board, "PRAGMA user_version = 7; PRAGMA application_id = 8")
    board.chmod(0o640)
    sound = board.read_bytes()
    damage(board, "tasks")
    refused = begin(board)
    said = " ".join(refused["summary"])
    assert refused["code"] == "needs_consent" and "Not every row can be saved" in said and "Rows of tasks" in said
    assert "message" not in said.replace("syslog, messages or", "") and "lost: nothing" not in said
    unattended = settings(unattended=True)
    assert (
        prepare.unattended(store_at(board), unattended, plan.make(store_at(board), unattended))["outcome"] == "refused"
    )

    board.write_bytes(sound)
    snapshot(board)
    run_sql(board, "INSERT INTO tasks (id, title, status, created_at) VALUES ('t_1', 'late', 'done', 1)")
    increments.increment(store_at(board))
    expected = rows(board)
    damage(board, "tasks")
    prepared = prepare.unattended(store_at(board), unattended, plan.make(store_at(board), unattended))
    result = commit(board, prepared, unattended=True)
    assert rows(board) == expected and "Lost: nothing" in result["summary"] and "searched" not in result["msg"]
    pragmas = [column(board, f"PRAGMA {name}")[0] for name in ("user_version", "application_id", "journal_mode")]
    assert pragmas == [7, 8, "wal"] and board.stat().st_mode & 0o777 == 0o640
    assert not list(board.parent.glob("kanban.db*lock"))


def test_a_task_that_has_ended_since_the_copy_is_not_run_again(board):
    increments.increment(store_at(board))
    run_sql(board, "UPDATE tasks SET status = 'done' WHERE title = 'garden 59'")
    damage(board, "tasks")
    operate(board, accept_loss=1)
    assert column(board, "SELECT status FROM tasks WHERE title = 'garden 59'") == ["done"]


def test_a_flipped_letter_that_an_increment_has_saved_is_undone(built_once, home):
    memory = made(built_once, "garden", home / "memory_store.db")
    increments.increment(store_at(memory))
    expected, content = rows(memory), bytearray(memory.read_bytes())
    content[content.index(b'thing 3"', (tree(memory, "facts").leaves[0] - 1) * 4096)] = ord("T")
    memory.write_bytes(content)
    assert increments.increment(store_at(memory))["written"] == 1
    operate(memory, accept_loss=1)
    assert rows(memory) == expected


def test_an_edit_of_its_only_row_after_a_healing_is_no_wipe(home):
    plugin = home / "notes.db"
    run_sql(plugin, f"{NOTES} DELETE FROM notes WHERE id = 2")
    increments.increment(store_at(plugin))
    damage(plugin, "by_body")
    operate(plugin)
    run_sql(plugin, "UPDATE notes SET body = 'edited'")
    assert increments.increment(store_at(plugin))["verdict"] == "healthy"


@pytest.mark.parametrize("is_made_anew", [False, True])
def test_a_board_that_hermes_set_aside_gives_what_came_after_the_last_backup(built_once, board, is_made_anew):
    increments.increment(store_at(board))
    run_sql(board, COMMENT.format("late"))
    expected = column(board, "SELECT body FROM task_comments")
    damage(board, "tasks")
    board.rename(board.with_name("kanban.db.corrupt.0123456789abcdef.bak"))
    if is_made_anew:
        expected += column(made(built_once, "kitchen", board), "SELECT body FROM task_comments")
    operate(board, accept_loss=-1)
    assert column(board, "SELECT body FROM task_comments") == expected
    assert len(rows(board)["tasks"]) == (64 if is_made_anew else 60)


def test_a_fact_that_is_learnt_meanwhile_can_be_searched(built_once, home):
    memory = made(built_once, "garden", home / "memory_store.db")
    damage(memory, "idx_entities_name")
    prepared = begin(memory)
    run_sql(memory, "INSERT INTO facts (content) VALUES ('a latecomer')")
    assert commit(memory, prepared)["report"]["catch_up"] == {"facts": {"written": 1, "deleted": 0}}
    assert len(query(memory, "SELECT rowid FROM facts_fts WHERE facts_fts MATCH 'latecomer'")) == 1
    run_sql(memory, "DELETE FROM facts; INSERT INTO facts_fts (facts_fts, rank) VALUES ('integrity-check', 1)")


@pytest.mark.parametrize("name", ["kanban.db", "memory_store.db"])
def test_hermes_lends_the_schema_that_is_lost(built_once, home, name):
    database = made(built_once, "garden", home / name)
    before = rows(database)
    with database.open("rb") as file:
        destroy(database, pages.read_tree(file, 4096, 1).pages)
    operate(database, accept_loss=-1)
    assert rows(database) == before


def test_a_board_comes_back_with_its_folder_and_then_with_what_was_written_anew(built_once, home):
    shed = made(built_once, "garden", home / SHED)
    snapshot(shed)
    past = rows(shed)
    shutil.rmtree(home / "kanban")
    assert begin(shed)["code"] == "needs_consent"
    operate(shed, accept_loss=-1)
    assert rows(shed) == past

    for each in shed.parent.iterdir():
        each.unlink()
    new = rows(made(built_once, "kitchen", shed))
    prepared = begin(shed, accept_loss=-1)
    run_sql(shed, COMMENT.format("late"))
    result = commit(shed, prepared, accept_loss=-1)
    assert result["verdict"] == "wiped" and "May happen twice: 60 tasks" in " ".join(result["summary"])
    assert column(shed, "SELECT body FROM task_comments ORDER BY id")[59:] == [
        "about garden 59",
        *(row[3] for row in new["task_comments"]),
        "late",
    ]
    assert len(rows(shed)["tasks"]) == 64 and begin(shed)["outcome"] == "healthy"


def test_a_restore_says_what_it_leaves_behind_and_a_rollback_keeps_what_came_after(home):
    notes = home / "notes.db"
    run_sql(notes, NOTES)
    snapshot(notes)
    run_sql(notes, "UPDATE notes SET body = 'edited' WHERE id = 1; INSERT INTO notes (body) VALUES ('three')")
    restore = {"operation": "restore", "restore_from": "latest"}
    refused = begin(notes, accept_loss=1, **restore)
    assert refused["code"] == "needs_consent" and "2 rows of notes (1, 3)" in refused["msg"]
    operate(notes, accept_loss=2, **restore)
    assert column(notes, "SELECT body FROM notes ORDER BY id") == ["one", "two"]
    assert begin(notes, **restore)["outcome"] == "healthy"
    run_sql(notes, "INSERT INTO notes (body) VALUES ('four')")
    operate(notes, operation="rollback")
    assert column(notes, "SELECT body FROM notes ORDER BY id") == ["edited", "two", "three", "four"]


def test_a_merge_brings_back_deleted_tasks_and_a_healing_can_be_undone(board):
    snapshot(board)
    run_sql(
        board, f"DELETE FROM tasks WHERE title LIKE 'garden 1_'; UPDATE tasks SET priority = 5; {COMMENT.format('x')}"
    )
    assert operate(board, operation="merge", restore_from="latest")["report"]["added"] == {"tasks": 10}
    assert query(board, "SELECT priority, count(*) FROM tasks GROUP BY 1") == [(0, 10), (5, 50)]
    damage(board, "idx_links_child")
    operate(board)
    run_sql(board, COMMENT.format("after the healing"))
    operate(board, operation="rollback")
    assert column(board, "SELECT body FROM task_comments ORDER BY id")[-2:] == ["x", "after the healing"]
    assert plan.make(store_at(board), settings())["verdict"] == "damaged"


def test_no_database_gets_the_rows_of_another(built_once, home, board, tmp_path):
    shed = made(built_once, "kitchen", home / SHED)
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as archive:
        archive.write(shed, SHED)
    damage(shed, "idx_links_child")
    incident = operate(shed)
    others = [
        shed,
        snapshot(shed)["snapshot"],
        f"{incident['folder']}/replaced/kanban.db",
        f"{tmp_path}/backup.zip!{SHED}",
        shutil.copy(shed, tmp_path / "copy.db"),
        home / "state.db",
        made(built_once, "garden", tmp_path / "memory_store.db"),
    ]
    before = rows(board)
    for number, other in enumerate(others):
        operation = "merge" if number % 2 else "restore"
        assert begin(board, operation=operation, restore_from=str(other), accept_loss=-1)["code"] == "unusable_copy", (
            other
        )
    assert (
        begin(home / "state.db", operation="restore", restore_from=str(board), accept_loss=-1)["code"] == "no_messages"
    )
    assert begin(board, operation="rollback")["code"] == "nothing_to_roll_back" and rows(board) == before
    board.write_bytes(b"")
    assert begin(board, extra_sources=[str(home / "state.db")], accept_loss=-1)["code"] == "no_copy"


@pytest.mark.parametrize(
    "options",
    [
        {"operation": "reset"},
        {"import_unsaved": True},
        {"operation": "restore", "sessions": ["a"], "restore_from": "latest"},
    ],
)
def test_what_only_a_session_store_has(board, options):
    result = begin(board, **options)
    assert result["outcome"] == "refused" and str(board) in result["msg"] and result["code"] == "bad_setting"


def test_a_program_that_comes_and_goes_loses_no_write(home, tmp_path):
    notes, acks = home / "notes.db", tmp_path / "acks"
    run_sql(notes, f"PRAGMA journal_mode = WAL; {NOTES}")
    damage(notes, "by_a")
    with acks.open("w") as output, subprocess.Popen([sys.executable, "-c", VISITOR, notes], stdout=output) as visitor:
        try:
            wait_for(acks.read_text)
            operate(notes)
            count = len(acks.read_text())
            wait_for(lambda: len(acks.read_text()) > count + 20 or visitor.poll() is not None)
            assert visitor.poll() is None
        finally:
            visitor.kill()
    assert set(acks.read_text().splitlines()) <= set(column(notes, "SELECT body FROM notes"))
    assert column(notes, "PRAGMA integrity_check") == ["ok"]


def test_one_stop_serves_three_databases_and_any_of_them_finishes_an_interrupted_one(built_once, home, board):
    memory = made(built_once, "garden", home / "memory_store.db")
    damage(board, "idx_links_child")
    damage(memory, "idx_entities_name")
    with Host(home) as host:
        host.damage_unseen()
        host.start()
        chosen = settings(host, accept_loss=-1)
        stores = [store_at(each) for each in (board, host.store, memory)]
        prepared = [(each, run.begin(each, chosen)["incident"]) for each in stores]
        assert all(map(locking.owner, stores))
        assert [each["outcome"] for each in run.commit(prepared, chosen)] == ["recovered"] * 3
        assert len(host.pids) == 2
        assert [each.sequence for each in Journal.of_profile(stores[0])] == [1, 2, 3]
        assert all(each.is_last for each in retention._standings(stores[1], dry_run=True))

        damage(board, "idx_links_child")
        journal = Journal.named(stores[0], run.begin(stores[0], chosen)["incident"])
        journal.step(STOP, services=run.services_of(stores[0], chosen).as_dict())
        host.stop()
        assert run.begin(stores[1], chosen)["changed"]
        host.wait_for_commits()
        host.assert_no_commit_lost()


def test_the_real_gateway_is_restarted_for_a_database_that_it_does_not_hold(built_once, home, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    memory = made(built_once, "garden", home / "memory_store.db")
    damage(memory, "idx_entities_name")
    write_config(home)
    gateway = f"{hermes_python()} {TESTBED}/gateway.py"
    environment = {"HERMES_HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run(f"{gateway} start", shell=True, env=environment, check=True)
    try:
        before = wait_for(lambda: run.services_of(store_at(memory), settings()).gateway)
        assert begin(memory)["code"] == "foreign_holder"
        chosen = Settings(controls=Controls((), f"{gateway} stop", f"{gateway} start"), settle_seconds=0)
        (result,) = run.commit([(store_at(memory), run.begin(store_at(memory), chosen)["incident"])], chosen)
        assert result["outcome"] == "recovered" and not before.process.is_alive(), result["summary"]
        assert plan.make(store_at(memory), chosen)["verdict"] == "healthy"
        assert run.services_of(store_at(memory), chosen).gateway
    finally:
        subprocess.run(f"{gateway} stop", shell=True, env=environment, check=True)


def test_no_stop_for_a_board_while_hermes_holds_deleted_files_of_the_store(home, board):
    damage(board, "idx_links_child")
    with Host(home) as host:
        host.start()
        (home / "state.db-wal").unlink()
        prepared = run.begin(store_at(board), settings(host))
        (result,) = run.commit([(store_at(board), prepared["incident"])], settings(host))
        assert result["code"] == "other_profile_at_stake" and host.is_running and len(host.pids) == 1


@pytest.mark.parametrize("deleted", ["memory_store.db", "memory_store.db-wal", "memory_store.db*"])
def test_what_a_process_holds_in_deleted_files_is_saved(built_once, home, deleted):
    memory = made(built_once, "garden", home / "memory_store.db")
    writes = (
        "db.execute('DELETE FROM facts WHERE fact_id = 5'); db.execute(\"INSERT INTO facts (content) VALUES ('held')\")"
    )
    with holding(memory, f"{CONNECTION}; {writes}; db.commit()"):
        for each in home.glob(deleted):
            each.unlink()
        if deleted.endswith("*"):
            made(built_once, "kitchen", memory)
        operate(memory, end_foreign_holders=True, accept_loss=-1 if deleted.endswith("*") else 0)
    facts = column(memory, "SELECT content FROM facts ORDER BY fact_id")
    assert facts[60] == "held" and len(facts) == (65 if deleted.endswith("*") else 61)


def test_a_database_that_its_program_keeps_locked_is_not_waited_for(home):
    run_sql(home / "notes.db", NOTES)
    with holding(home / "notes.db", f"{CONNECTION}; db.execute('BEGIN EXCLUSIVE')"):
        assert "keeps it locked" in begin(home / "notes.db")["msg"]


def test_latest_is_the_last_point_after_a_healing_and_after_an_edit_that_follows_a_restore(board):
    def latest():
        return choice.choose(store_at(board), "latest").source

    before = snapshot(board)["snapshot"]
    damage(board, "idx_tasks_status")
    operate(board)
    assert latest() == points(store_at(board)).all[-1].source != before

    run_sql(board, COMMENT.format("undone"))
    increments.increment(store_at(board))
    before = latest()
    operate(board, operation="restore", restore_from=points(store_at(board)).all[0].source, accept_loss=-1)
    assert latest() == before
    run_sql(board, COMMENT.format("new"))
    increments.increment(store_at(board))
    assert latest() == points(store_at(board)).all[-1].source
