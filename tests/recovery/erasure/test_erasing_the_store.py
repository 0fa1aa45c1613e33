"""An erasure on the host: which conversations go, what it leaves to the operator, and what happens around the stop."""

import json
import shlex
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import erasures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import relatives
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.cutover import run

from testbed.hermes import hermes_python
from tests.support.archiving import backdate
from tests.support.conversations import delete, said, save
from tests.support.erasing import ID, SECRET, confide, erase, others
from tests.support.host import Host
from tests.support.increments import increment
from tests.support.offsite import put
from tests.support.snapshots import store_at
from tests.support.stores import column, digests, run_sql, statedb
from tests.support.traces import files_with
from tests.support.watchdog import Watchdog

_ROUTE = """
import sys
from pathlib import Path
from gateway.config import GatewayConfig, Platform
from gateway.session import SessionSource, SessionStore
sessions = SessionStore(Path(sys.argv[1], "sessions"), GatewayConfig())
for chat in "12":
    print(sessions.get_or_create_session(SessionSource(platform=Platform.TELEGRAM, chat_id=chat)).session_id)
"""


def in_the_files(store):
    return [each.name for each in store.parent.glob("state.db*") if SECRET.encode() in each.read_bytes()]


def sessions(store):
    return {each for each in column(store, "SELECT id FROM sessions") if not each.startswith("old-")}


def test_a_hook_can_call_it_off_and_one_that_fails_afterwards_does_not_leave_it_half_done(chats):
    confide(chats)
    save(chats)
    status, refused = erase(chats.parent, ID, more=["--before-stop=exit 3"])
    assert (status, refused["complete"]) == (1, False) and in_the_files(chats) and not erasures.ids(store_at(chats))

    status, done = erase(chats.parent, ID, more=["--after-start=exit 3"])
    assert (status, done["complete"], done["store"]["code"]) == (2, True, "hook_failed") and not in_the_files(chats)


def test_it_previews_asks_erases_and_then_has_nothing_to_do_and_nobody_is_alarmed(chats, receiver):
    confide(chats)
    jobs, home, kept = Watchdog(chats.parent, receiver), chats.parent, others(said(chats))
    assert jobs.run("watch", "snapshot", "increment", "health") == []
    many = [ID, *(f"old-{number}" for number in range(1, 20))]
    before = digests(home), digests(jobs.snapshots)

    status, foreseen = erase(home, *many, more=["--check"], confirm=False)
    assert (status, foreseen["complete"]) == (0, False) and "A real run would erase 20 sessions." in foreseen["summary"]
    status, refused = erase(home, *many, confirm=False)
    assert (status, refused["code"]) == (1, "needs_confirmation") and ID in refused["msg"]
    assert (digests(home), digests(jobs.snapshots)) == before and not erasures.ids(store_at(chats))

    status, done = erase(home, *many)
    assert (status, done["complete"], done["changed"]) == (0, True, True), done["summary"]
    assert not in_the_files(chats) and said(chats) == [each for each in kept if each[0] == "old-0"]

    inode = chats.stat().st_ino
    status, again = erase(home, *many)
    assert (status, again["complete"], again["changed"], chats.stat().st_ino) == (0, True, False, inode), again
    assert jobs.run("watch", "increment", "health", "snapshot", "freshness") == []
    assert "have been deleted" not in statedb("probe", home).stdout
    shutil.rmtree(home)
    assert erasures.ids(store_at(chats)) == set(many)


def test_its_parts_go_with_it_and_a_copy_in_another_conversation_is_named(chats):
    confide(chats, "first", end_reason="compression")
    confide(chats, ID, parent_session_id="first", end_reason="compression")
    confide(chats, "last", parent_session_id=ID)
    confide(chats, "helper", parent_session_id="first", model_config='{"_delegate_from": "first"}')
    confide(chats, "its-helper", model_config='{"_delegate_from": "helper"}')
    confide(chats, "branch", parent_session_id=ID, model_config=json.dumps({"_branched_from": ID}))
    confide(chats, "fresh", "nothing of it", parent_session_id="last")
    confide(chats, "seeker", "nothing of it")
    found = json.dumps({"results": [{"session_id": "last", "snippet": SECRET}]})
    columns = "session_id, role, tool_name, content, timestamp"
    run_sql(chats, f"INSERT INTO messages ({columns}) VALUES ('seeker', 'tool', 'session_search', '{found}', 1.7e9)")

    status, done = erase(chats.parent, f" '{ID.upper()}', ")
    assert (status, done["complete"], done["code"]) == (1, False, "erasure_incomplete")
    assert sessions(chats) == {"branch", "fresh", "seeker"}
    (left,) = done["left"]
    assert "branch, seeker" in left["reason"] and "--session branch --session seeker" in left["step"]

    assert erase(chats.parent, "branch,seeker")[1]["complete"]
    assert sessions(chats) == {"fresh"} and not in_the_files(chats)


def test_a_subagent_goes_without_the_conversation_that_it_served():
    known = [
        relatives.descent({"id": "main", "end_reason": "compression", "model_config": '["_from"]'}),
        relatives.descent({"id": "helper", "parent_session_id": "main", "model_config": '{"_delegate_from": "main"}'}),
    ]
    assert relatives.whole(["helper"], known) == {"helper"}


def test_an_unknown_id_stops_it_and_one_that_only_backups_have_does_not(chats):
    save(chats)
    increment(chats)
    confide(chats)
    confide(chats, "helper", parent_session_id=ID, model_config=json.dumps({"_delegate_from": ID}))
    increment(chats)
    for slip in (ID[:-2], ID.replace("_", ""), ID[:-1] + "b"):
        status, refused = erase(chats.parent, "old-1", slip)
        assert (status, refused["code"]) == (3, "no_such_session") and f"Did you mean {ID}?" in refused["error"]
    assert erase(chats.parent, " , ")[1]["code"] == "bad_usage" and not erasures.ids(store_at(chats))
    delete(chats, "helper")
    delete(chats, ID)
    increment(chats)

    status, done = erase(chats.parent, ID)
    assert (status, done["sessions"]) == (0, [ID, "helper"]), done
    assert statedb("find", chats.parent, SECRET, "--json").stdout.count('"total": 0') == 1


def test_what_is_only_in_free_pages_goes_when_the_operator_insists(chats):
    confide(chats)
    run_sql(chats, f"PRAGMA secure_delete = 0; DELETE FROM messages WHERE session_id = '{ID}'")
    delete(chats, ID)
    assert in_the_files(chats) and "--erase-unknown" in erase(chats.parent, ID)[1]["error"]
    assert erase(chats.parent, ID, more=["--erase-unknown"])[1]["complete"] and not in_the_files(chats)


def test_it_is_not_complete_until_the_step_for_each_of_hermes_files_is_taken(chats):
    home = chats.parent
    (home / "backups").mkdir()
    shutil.copy(chats, home / "state.db.before")
    confide(chats)
    with zipfile.ZipFile(home / "backups" / "pre update.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.write(chats, "state.db")
    (home / "backups" / "cut.zip").write_bytes((home / "backups" / "pre update.zip").read_bytes()[:2000])
    for copy in ("state-db-rebuild/set-aside-1/state.db", "state-snapshots/1/state.db", "profiles/clone/state.db"):
        (home / copy).parent.mkdir(parents=True)
        shutil.copy(chats, home / copy)
    put(home, {f"sessions/{ID}.jsonl": SECRET, "sessions/old-1.jsonl": "other", "logs/gateway.log": SECRET})
    put(home, {"logs/agent.log.1": f"INFO [{ID}] a turn", "profiles/clone/config.yaml": ""})

    status, done = erase(home, ID)
    left = {each["path"].removeprefix(f"{home}/"): each["step"] for each in done["left"]}
    assert status == 1 and left.keys() == {
        *("backups/pre update.zip", "backups/cut.zip", "state-snapshots/1/state.db", "profiles/clone/state.db"),
        *(f"sessions/{ID}.jsonl", "logs", "state-db-rebuild/set-aside-1"),
    }
    assert f"{home}/profiles/clone" in left.pop("profiles/clone/state.db")
    for step in left.values():
        subprocess.run(shlex.split(step.partition(": ")[2]), check=True)
    assert erase(home / "profiles" / "clone", ID)[1]["complete"] and erase(home, ID)[1]["complete"]
    assert not [each for each in home.rglob("*") if each.is_file() and SECRET.encode() in each.read_bytes()]


def test_the_gateway_begins_a_new_conversation_in_that_chat_and_keeps_the_other_chats(chats):
    def routes():
        command = [hermes_python(), "-c", _ROUTE, chats.parent]
        environment = {"HERMES_HOME": str(chats.parent), "AWS_EC2_METADATA_DISABLED": "true"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()

    ours, theirs = routes()
    confide(chats, ours)
    assert erase(chats.parent, ours)[1]["complete"]
    now = routes()
    assert now[0] != ours and now[1] == theirs


@pytest.mark.parametrize("goes_on_in", [ID, "its next part"])
def test_what_hermes_writes_to_it_meanwhile_goes_too_and_nothing_else(chats, goes_on_in):
    confide(chats, end_reason="compression")
    options = {"operation": "erase", "sessions": [ID], "confirm": ["one"]}
    with Host(chats.parent) as host:
        host.start()
        prepared = host.prepare(**options)
        confide(chats, goes_on_in, parent_session_id=ID)
        with closing(sqlite3.connect(chats, timeout=30)) as db, db:
            db.execute("UPDATE sessions SET message_count = 6 WHERE id = ?", (ID,))
        done = host.commit(prepared, **options)

        assert done["outcome"] == "recovered", done["msg"]
        assert done["report"].get("rebuilt_after_stop", False) == (goes_on_in != ID)
        host.wait_for_commits()
        host.assert_no_commit_lost()
    assert not in_the_files(chats) and erasures.ids(store_at(chats)) == {ID, goes_on_in}


def test_an_archive_in_an_earlier_folder_is_cleared_and_one_that_is_missing_is_named(chats, tmp_path):
    confide(chats)
    backdate(chats, [ID, "old-1"])
    earlier = tmp_path / "earlier"
    assert statedb("archive", chats, "--dest", earlier, "--hermes-python", hermes_python()).returncode == 0
    assert files_with(SECRET, earlier)
    earlier.rename(tmp_path / "unmounted")
    status, done = erase(chats.parent, ID, more=["--erase-unknown"])
    assert status == 1 and "is missing" in done["left"][0]["reason"]
    (tmp_path / "unmounted").rename(earlier)
    assert erase(chats.parent, ID)[0] == 0 and not files_with(SECRET, earlier)


def test_one_that_is_called_off_leaves_no_record(chats):
    with Host(chats.parent) as host:
        prepared = host.prepare(operation="erase", sessions=["old-1"], confirm=["one"])
    run.withdraw([(store_at(chats), prepared["incident"])], "A hook has failed.")
    assert not erasures.ids(store_at(chats))


def test_a_record_that_cannot_be_read_is_not_taken_for_an_empty_one(chats):
    assert erase(chats.parent, "old-1")[1]["complete"]
    (record,) = chats.parent.parent.glob(f".statedb/*/default/{erasures.FILE}")
    assert json.loads(record.read_text()).keys() == {"format", "sessions"}
    record.write_text("{")
    status, refused = erase(chats.parent, "old-2")
    assert (status, refused["code"]) == (3, "record_unreadable") and record.read_text() == "{"
