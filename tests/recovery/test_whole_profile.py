"""The commands that work on a profile's other databases and its files, beside its session store."""

import json
import shutil

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main, operation

from testbed.hermes import hermes_python
from tests.support.conversations import said
from tests.support.holders import holding
from tests.support.host import Host
from tests.support.profile import JOBS, MEMORY, board, jobs, put, tree_of
from tests.support.stores import column, destroy, run_sql, tree
from tests.support.watchdog import Watchdog

LOCKING = "import sqlite3; db = sqlite3.connect(path); db.execute('BEGIN EXCLUSIVE')"


@pytest.fixture
def home(chats, built_once):
    board(built_once, chats.with_name("kanban.db"))
    put(chats.parent, {MEMORY: "The ladder is in the shed.\n", JOBS: jobs(3), "SOUL.md": "Be kind.\n"})
    return chats.parent


@pytest.fixture
def statedb(capsys, monkeypatch):
    """Gives the exit status and the output, which is parsed with --json."""
    usual = operation.settings
    monkeypatch.setattr(operation, "settings", lambda given: usual({**given, "settle_seconds": 0}))

    def run(*words, config=None):
        status = main.main([*map(str, words), f"--hermes-python={hermes_python()}"], config and str(config))
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if "--json" in words else printed.out + printed.err

    return run


def spoil_an_index(path):
    destroy(path, tree(path, "idx_tasks_status").pages[:1])


def is_sound(path):
    return path.stat().st_size and b"\xff" * 512 not in path.read_bytes()


def test_one_stop_mends_both_and_a_rollback_undoes_only_the_last_run(home, statedb):
    kanban, tasks = home / "kanban.db", column(home / "kanban.db", "SELECT title FROM tasks")
    assert statedb("increment", home)[0] == 0
    assert statedb("heal", home)[1].splitlines()[1:] == ["Also healthy: kanban.db"]
    with Host(home) as host:
        commands = (f"--stop-command={host.stop_command}", f"--start-command={host.start_command}")
        host.damage_unseen()
        spoil_an_index(kanban)
        host.start()

        status, healed = statedb("heal", home, "--json", *commands)

        assert status == 0 and len(host.pids) == 2, healed["summary"]
        ended = [(each["path"], each["outcome"]) for each in (healed, *healed["others"])]
        assert ended == [(str(host.store), "recovered"), (str(kanban), "recovered")]
        assert is_sound(kanban) and column(kanban, "SELECT title FROM tasks") == tasks

        put(home, {MEMORY: "wrong", "SOUL.md": "Be brief.\n"})
        files = host.store.stat().st_ino, kanban.stat().st_ino
        assert statedb("restore", home, "--in-place", "--file", MEMORY, "--at", "latest")[0] == 0
        assert "ladder" in (home / MEMORY).read_text() and "brief" in (home / "SOUL.md").read_text()
        for _ in range(2):
            status, told = statedb("rollback", home, *commands)
            assert status == 0 and (home / MEMORY).read_text() == "wrong", told
            assert files == (host.store.stat().st_ino, kanban.stat().st_ino) and len(host.pids) == 2


def test_a_rollback_takes_back_all_that_one_restore_replaced_or_only_what_is_named(home, statedb):
    kanban, conversations = home / "kanban.db", said(home / "state.db")
    statedb("increment", home)
    run_sql(kanban, "DELETE FROM tasks WHERE title = 'task 7'")
    put(home, {MEMORY: "wrong", "SOUL.md": "Be brief.\n"})
    named = ("--file", kanban, "--file", "./memories/", "--file", "SOUL.md", "--accept-loss", "true")

    def state():
        texts = [(home / name).read_text()[:7] for name in (MEMORY, "SOUL.md")]
        return [*column(kanban, "SELECT count(*) FROM tasks"), *texts]

    assert statedb("restore", home, "--in-place", *named, "--check")[0] == 0 and state() == [29, "wrong", "Be brie"]
    assert statedb("restore", home, "--in-place", *named)[0] == 0 and state() == [30, "The lad", "Be kind"]
    assert statedb("rollback", home, "--file", "SOUL.md")[0] == 0 and state() == [30, "The lad", "Be brie"]
    # The row that the restore brought back needs consent, and the second call finishes the first.
    assert statedb("rollback", home)[0] == 1 and state() == [30, "wrong", "Be brie"]
    status, told = statedb("rollback", home, "--accept-loss", "true")
    assert status == 0 and state() == [29, "wrong", "Be brie"], told
    assert said(home / "state.db") == conversations


def test_a_folder_does_not_include_its_databases_and_says_so(home, statedb):
    runs = home / "cron" / "executions.db"
    run_sql(runs, "CREATE TABLE executions (id TEXT PRIMARY KEY)")
    statedb("increment", home)
    run_sql(runs, "INSERT INTO executions VALUES ('later')")
    put(home, {JOBS: jobs(0)})

    status, told = statedb("restore", home, "--in-place", "--file", "cron")

    assert status == 0 and "cron/executions.db is a database" in told, told
    assert "report 2" in (home / JOBS).read_text() and column(runs, "SELECT id FROM executions") == ["later"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("restore", "--in-place", "--file", " "), "--file is empty"),
        (("rollback", "--file", ""), "--file is empty"),
        (("restore", "--in-place", "--file", MEMORY, "--session", "old-1"), "Both --file and --session"),
        (("restore", "--in-place", "--file", MEMORY, "--merge"), "cannot be merged"),
        (("restore", "--in-place", "--file", "../elsewhere"), "nothing inside"),
        (("heal", "--file", MEMORY), "only a database can be repaired"),
        (("heal", "--file", "kanban.db", "--file", "state.db", "--extra-source", "/old.db"), "a copy of one database"),
    ],
)
def test_what_makes_no_sense_is_refused(home, statedb, words, cause):
    before = tree_of(home.parent)
    status, told = statedb(words[0], home, *words[1:])
    assert status == 3 and cause in told and tree_of(home.parent) == before, told


def test_other_databases_in_trouble_do_not_hold_up_the_store_and_can_be_ignored(home, statedb, receiver):
    kanban, locked = home / "kanban.db", home / "plugins" / "notes.db"
    locked.parent.mkdir()
    run_sql(locked, "CREATE TABLE notes (text); INSERT INTO notes VALUES ('one')")
    older = shutil.copy(home / "state.db", home.parent / "older.db")
    destroy(kanban, tree(kanban, "tasks").leaves[:1])
    with Host(home) as host, holding(locked, LOCKING):
        host.damage_unseen()

        status, result = statedb("heal", home, "--json", "--extra-source", older)

        codes = {each["path"]: each["code"] or each["outcome"] for each in (result, *result["others"])}
        assert status == 1 and result["outcome"] == "refused", result["summary"]
        assert codes == {str(host.store): "recovered", str(kanban): "needs_consent", str(locked): "busy"}, result

        watchdog = Watchdog(home, receiver)
        watchdog.config.ignored = ["plugins", "kanban.*"]
        for command in ("heal", "probe"):
            assert statedb(command, home, config=watchdog.save())[0] == 0


def test_a_probe_of_the_home_tells_of_the_board_and_of_the_files(home, statedb):
    statedb("increment", home)
    put(home, {MEMORY: ""})
    statedb("increment", home)
    (home / "kanban.db").unlink()

    status, result = statedb("probe", home, "--json")

    assert (status, result["verdict"], result["path"]) == (2, "healthy", str(home / "state.db"))
    assert [(each["database"], each["verdict"]) for each in result["databases"]] == [("kanban.db", "wiped")]
    assert any(f"--file {MEMORY}" in each["message"] for each in result["advisories"])
    assert statedb("probe", home, "--all-profiles", "--json")[1]["verdict"] == "wiped"
    status, told = statedb("probe", home / "state.db")
    assert status == 0 and "The profile has other databases: kanban.db" in told


def test_the_files_of_a_deleted_home_are_back_before_hermes_starts(home, statedb):
    conversations, seen = said(home / "state.db"), home.with_name("seen")
    statedb("increment", home)
    with Host(home) as host:
        shutil.rmtree(home)
        home.mkdir()
        host.start()
        start = f"--start-command=cp {home / MEMORY} {seen}; {host.start_command}"

        status, told = statedb("heal", home, "--accept-loss=true", f"--stop-command={host.stop_command}", start)

        assert status == 0 and len(host.pids) == 2 and "ladder" in seen.read_text(), told
    assert set(conversations) <= set(said(host.store))
    assert column(home / "kanban.db", "SELECT count(*) FROM tasks") == [30]
