"""Steps 4 to 7: what happens between the capture and the start."""

import itertools
import json
import os
import pickle
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from operator import itemgetter

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import Busy, StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import discovery, service_discovery
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import journal, locking
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import downtime

from testbed import incident, judge
from testbed.hermes import REPO, TESTBED, fill, hermes_python
from testbed.host_state import incidents_of
from tests.support.holders import holding
from tests.support.host import Host, wait_for
from tests.support.stores import column, destroy, digests, run_sql, tree
from tests.support.watchdog import append, log_line


def rows(store, table):
    with closing(sqlite3.connect(store)) as db:
        return {key: row for key, (_, row) in judge.read_table(db, table).items()}


def test_every_commit_of_a_live_writer_is_kept(host):
    host.damage_unseen()
    host.start()
    prepared = host.prepare()
    host.wait_for_commits()
    result = host.commit(prepared)
    assert result["outcome"] == "recovered" and result["report"]["catch_up"]["messages"]["written"] >= 3
    assert not result["report"].get("rebuilt_after_stop")
    host.wait_for_commits()
    host.assert_no_commit_lost()
    host.assert_healthy()


def test_catch_up_carries_inserts_updates_deletions_and_overflow_edits(either, tmp_path):
    (tmp_path / "home").mkdir()
    with Host(tmp_path / "home") as host:
        shutil.copy(either.older, host.store)
        # Hermes' first open adds nothing to the schema after this.
        fill(host.home, sessions=25, messages=490)
        host.damage_unseen()
        prepared = host.prepare()
        subprocess.run([hermes_python(), TESTBED / "editor.py"], env={"HERMES_HOME": str(host.home)}, check=True)
        run_sql(
            host.store,
            """
            UPDATE sessions SET system_prompt = substr(system_prompt, 1, length(system_prompt) - 1) || '!';
            UPDATE messages SET content = substr(content, 1, length(content) - 1) || '!' WHERE length(content) > 9000;
            INSERT INTO "plugin notes" ("order", weight) VALUES (CAST(x'ff' AS BLOB), 1);
            """,
        )
        tables = ("sessions", "messages", "session_model_usage", "plugin notes")
        expected = [rows(host.store, table) for table in tables]

        result = host.commit(prepared)

        assert result["outcome"] == "recovered" and not result["report"].get("rebuilt_after_stop"), result["summary"]
        assert [rows(host.store, table) for table in tables] == expected
        assert result["report"]["tables"]["messages"]["rows"] == len(expected[1])
        host.assert_healthy()


@pytest.mark.parametrize(("table", "key"), [("messages", "rowid"), ("sessions", "id")])
def test_a_writer_with_a_destroyed_root_in_its_cache_goes_on_under_it(host, table, key):
    root, sound = tree(host.store, table).interior[0], host.store.read_bytes()
    destroy(host.store, [root])
    prepared = host.prepare()
    host.store.write_bytes(sound)
    field = {"messages": "token_count", "sessions": "input_tokens"}[table]
    run_sql(host.store, f"UPDATE {table} SET {field} = 77 WHERE {key} = (SELECT max({key}) FROM {table})")
    expected = rows(host.store, table)
    destroy(host.store, [root])
    assert host.commit(prepared)["outcome"] == "recovered"
    assert rows(host.store, table) == expected


def test_a_table_made_after_the_capture_is_kept(host):
    host.damage_unseen()
    prepared = host.prepare()
    run_sql(host.store, "CREATE TABLE made_on_first_use (note); INSERT INTO made_on_first_use VALUES ('kept')")
    assert host.commit(prepared)["report"]["rebuilt_after_stop"]
    assert column(host.store, "SELECT note FROM made_on_first_use") == ["kept"]


def test_if_the_stop_damages_the_file_the_capture_wins(host):
    expected, pages = rows(host.store, "messages"), tree(host.store, "messages").leaves[3:9]
    host.damage_unseen()
    prepared = host.prepare()
    destroy(host.store, pages)
    result = host.commit(prepared)
    assert result["outcome"] == "recovered" and result["report"]["complete"]
    assert rows(host.store, "messages") == expected


def test_if_the_stop_loses_the_wal_the_capture_wins(host, inline):
    expected = rows(host.store, "messages")
    for suffix in ("", "-wal"):
        shutil.copy(f"{inline.unmerged}{suffix}", f"{host.store}{suffix}")
    destroy(host.store, [tree(inline.older, "plugin notes").interior[0]])
    prepared = host.prepare()
    os.unlink(f"{host.store}-wal")
    assert host.commit(prepared)["outcome"] == "recovered"
    assert rows(host.store, "messages") == expected


def test_consent_is_asked_again_for_messages_lost_after_the_capture(host):
    host.damage_unseen()
    prepared = host.prepare()
    host.start()
    host.stop()
    destroy(host.store, tree(host.store, "messages").leaves[-1:])
    before = host.store.read_bytes()
    result = host.commit(prepared)
    assert result["outcome"] == "failed" and "statedb_accept_loss=" in result["msg"], result["msg"]
    assert "The old store is in place" in result["msg"] and host.store.read_bytes() == before
    assert result["code"] == "needs_consent" and result["cause"].startswith("The store changed after its capture")
    assert [list(each["options"]) for each in result["next_steps"] if each["operation"] == "again"] == [["accept_loss"]]


def test_commits_of_a_killed_writer_are_kept_and_its_wal_moves_aside(host):
    host.damage_unseen()
    host.start()
    host.stop_command = host.stop_command.replace("kill", "kill -KILL", 1)
    assert host.recover()["outcome"] == "recovered"
    host.assert_no_commit_lost()
    assert (host.incidents[0] / "replaced" / "state.db-wal").stat().st_size
    host.assert_healthy()


def test_search_damage_changes_no_row_and_the_journal_mode_stays(host, inline):
    run_sql(host.store, "PRAGMA journal_mode = DELETE")
    incident.damage(host.store, tables=[])
    shutil.copy(inline.older, host.home / "state.db.bak-1")
    prepared = host.prepare()
    assert prepared["verdict"] == "search_damaged"
    assert column(host.incidents[0] / ".new.db", "PRAGMA journal_mode") == ["delete"]
    assert host.commit(prepared)["report"]["complete"]
    assert judge.read_rows(host.store) == judge.read_rows(inline.newest)
    assert not host.pids, "nothing ran before, so nothing is started"


def test_a_stop_that_fails_leaves_the_old_store(host, monkeypatch):
    monkeypatch.setattr(downtime, "_AFTER_A_FAILED_STOP", 0.5)
    host.damage_unseen()
    host.start()
    host.stop_command = "exit 5"
    inode = host.store.stat().st_ino
    result = host.recover()
    assert result["outcome"] == "failed" and "Hermes did not stop" in result["msg"]
    assert result["code"] == "stop_failed"
    assert host.store.stat().st_ino == inode and len(host.pids) == 1, "Hermes must not be started twice"
    assert not [line for line in result["summary"] if line.startswith(("Recovered", "Lost"))]
    host.wait_for_commits()


def test_a_start_on_the_old_store_is_verified_too(host):
    host.damage_unseen()
    host.start()
    host.stop_command, host.start_command = f"{host.stop_command}; sleep 1; exit 5", "true"
    assert "The old store is in place. Hermes did not start" in host.recover(start_timeout=1)["msg"]


def test_a_journal_that_cannot_be_written_stops_nothing(host, monkeypatch):
    host.damage_unseen()
    host.start()
    prepared = host.prepare()
    monkeypatch.setattr(journal.files, "write_json", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: SIM115
    with pytest.raises(OSError, match="No space"):
        host.commit(prepared)
    assert len(host.pids) == 1
    host.wait_for_commits()


def test_an_old_unfinished_journal_neither_hides_new_damage_nor_names_a_path(host):
    host.damage_unseen()
    host.recover()
    path = host.incidents[0] / "journal.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "state": "verify", "id": "../../elsewhere"}))
    assert host.prepare()["incident"] == host.incidents[0].name
    path.write_text(json.dumps({**json.loads(path.read_text()), "state": "verify"}))
    host.damage_unseen()
    assert host.recover()["outcome"] == "recovered"
    host.assert_healthy()


def test_a_holder_that_outlasts_the_stop_gets_hermes_started_again(host, monkeypatch):
    monkeypatch.setattr(downtime, "_EXIT_PATIENCE", 1)
    host.damage_unseen()
    host.start()
    inode = host.store.stat().st_ino
    with holding(host.store) as foreign:
        result = host.recover()
    assert result["outcome"] == "failed" and f"pid {foreign.pid} " in result["msg"], result["msg"]
    assert host.store.stat().st_ino == inode and len(host.pids) == 2
    host.wait_for_commits()
    host.assert_no_commit_lost()


def test_a_result_without_messages_is_never_installed(host):
    host.store.unlink()
    run_sql(host.store, "CREATE TABLE cards (title); CREATE TABLE tags (name); INSERT INTO tags VALUES ('x')")
    destroy(host.store, tree(host.store, "cards").pages)
    prepared = host.prepare(accept_loss=-1)
    assert prepared["outcome"] == "refused" and "No table of messages could be read" in prepared["msg"]


def test_a_second_recovery_is_told_who_has_the_store(host, monkeypatch):
    host.damage_unseen()
    for name in ("SUDO_USER", "USER"):
        monkeypatch.delenv(name, raising=False)
    told = rf"at work .*started by {accounts.current().name} at"
    with locking.as_operator(discovery.store_at(str(host.store))), pytest.raises(Busy, match=told):
        host.prepare()


def test_repeated_refusals_keep_one_capture_and_no_scratch(host):
    destroy(host.store, tree(host.store, "messages").leaves[:1])
    assert [itemgetter("outcome", "code")(host.prepare()) for _ in range(3)] == [("refused", "needs_consent")] * 3
    assert len([name for name in digests(host.home.parent) if name.endswith(".db")]) == 2


def test_what_a_recovery_keeps_is_private_and_its_report_holds_no_conversation(host, inline):
    destroy(host.store, tree(host.store, "messages").leaves[:2])
    result = host.recover(accept_loss=100)
    root = incidents_of(host.home)
    assert root.stat().st_mode & 0o777 == 0o700
    assert not [path for path in root.rglob("*") if path.stat().st_mode & 0o077 and "replaced/" not in str(path)]
    said = json.dumps(result) + "".join(path.read_text() for path in root.rglob("*.json"))
    texts = column(
        inline.newest,
        "SELECT substr(content, 1, 20) FROM messages WHERE length(content) > 20 UNION SELECT title "
        "FROM sessions WHERE title NOTNULL",
    )
    assert not [text for text in texts if text in said]


def commit_elsewhere(host, prepared):
    script = "import pickle, sys; host, prepared = pickle.load(sys.stdin.buffer); host.commit(prepared)"
    child = subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, cwd=REPO, start_new_session=True)
    with child.stdin:
        pickle.dump((host, prepared), child.stdin)
    return child


def pause_in(host, command):
    """Make a command wait for us, and tell us which process runs the sequence."""
    pid, go = host.outside / "sequence-pid", host.outside / "go"
    return (
        f"echo $PPID > {shlex.quote(str(pid))}; until [ -e {shlex.quote(str(go))} ]; do sleep 0.05; done; {command}",
        pid,
        go,
    )


def test_the_sequence_ends_well_when_its_caller_dies(host):
    host.damage_unseen()
    host.start()
    prepared = host.prepare()
    host.stop_command, pid, go = pause_in(host, host.stop_command)
    caller = commit_elsewhere(host, prepared)
    wait_for(pid.exists)
    os.killpg(caller.pid, signal.SIGKILL)
    caller.wait()
    go.touch()
    wait_for(lambda: json.loads((host.incidents[0] / "journal.json").read_text())["outcome"] == "recovered")
    host.wait_for_commits()
    host.assert_no_commit_lost()


@pytest.mark.parametrize(("step", "by_playbook"), [("stop", False), ("start", True)])
def test_a_killed_sequence_is_finished_by_the_next_run(host, step, by_playbook):
    host.damage_unseen()
    host.start()
    prepared = host.prepare()
    commands = host.stop_command, host.start_command
    paused, pid, go = pause_in(host, host.stop_command if step == "stop" else "true")
    setattr(host, f"{step}_command", paused)
    caller = commit_elsewhere(host, prepared)
    sequence_pid = int(wait_for(lambda: pid.exists() and pid.read_text()))
    for each in (caller.pid, sequence_pid):
        os.kill(each, signal.SIGKILL)
    caller.wait()
    go.touch()
    wait_for(lambda: not host.store.with_name("state.db-wal").exists())
    host.stop_command, host.start_command = commands

    if by_playbook:
        run = host.play("recover")
        assert run.returncode == 0 and "Recovered: " in run.stdout, run.stdout
    else:
        assert host.recover()["outcome"] == "recovered"

    host.wait_for_commits()
    host.assert_no_commit_lost()
    host.assert_healthy()


def test_a_hermes_that_is_still_starting_is_not_started_again_though_a_look_misses_it(host, monkeypatch):
    host.damage_unseen()
    host.start()
    prepared = host.prepare()
    start, begun = host.start_command, host.outside / "begun"
    late = f"(sleep 3; {start}; touch {shlex.quote(str(begun))}) >/dev/null 2>&1 &"
    host.start_command, pid, go = pause_in(host, late)
    caller = commit_elsewhere(host, prepared)
    for each in (caller.pid, int(wait_for(lambda: pid.exists() and pid.read_text()))):
        os.kill(each, signal.SIGKILL)
    caller.wait()
    go.touch()
    host.start_command = start
    is_starting, sees = service_discovery.is_starting, itertools.cycle((False, True))
    monkeypatch.setattr(service_discovery, "is_starting", lambda *arguments: next(sees) and is_starting(*arguments))

    assert host.prepare()["outcome"] == "recovered"

    wait_for(begun.exists)
    assert len(host.pids) == 2
    host.wait_for_commits()


def test_an_interrupted_recovery_is_not_finished_by_someone_who_cannot_start_hermes(host, monkeypatch):
    host.damage_unseen()
    host.prepare()
    path = host.incidents[0] / "journal.json"
    stopped = {"containers": [{"engine": "podman", "id": "1" * 64, "name": "hermes"}]}
    path.write_text(json.dumps({**json.loads(path.read_text()), "state": "swap", "services": stopped}))
    monkeypatch.setattr(accounts, "is_root", lambda: False)
    with pytest.raises(StatedbError, match="has to start hermes, which takes root"):
        host.prepare()
    assert json.loads(path.read_text())["state"] == "swap"


def test_a_refused_runs_capture_goes_once_a_later_one_has_all_its_rows(host):
    def captures_after(change):
        run_sql(host.store, change)
        assert host.prepare(python=sys.executable)["outcome"] == "refused"
        return [each.name for each in host.incidents if (each / "capture").exists()]

    destroy(host.store, tree(host.store, "messages").leaves[1:2])
    say = "INSERT INTO messages (session_id, role, content, timestamp) SELECT min(id), 'user', 'hi', 2e9 FROM sessions"
    first, second = captures_after(say), captures_after(say)
    assert len(first) == len(second) == 1 and first != second
    assert len(captures_after("DELETE FROM messages WHERE id = (SELECT max(id) FROM messages)")) == 2


def test_the_result_tells_of_the_writes_that_failed(host):
    for at in (1_700_000_000, time.time() - 7200, time.time() - 60):
        append(host.home / "logs" / "errors.log", log_line("Session DB append_message failed: malformed", at=at))
    host.damage_unseen()
    result = host.recover(python=sys.executable)
    failed = result["report"]["incident"]["failed_writes"]
    assert (failed["count"], round((failed["last_at"] - failed["first_at"]) / 60)) == (2, 119)
    assert [line for line in result["summary"] if line.startswith("Hermes logged 2 failed writes from ")]
