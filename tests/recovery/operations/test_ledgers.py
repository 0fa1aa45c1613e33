"""After older rows have come back, Hermes repeats no work that is known to be finished, and the rest is named."""

import json
import os
import shutil
import subprocess

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import stakes

from testbed.hermes import hermes_python
from tests.support.puppets import say
from tests.support.snapshots import snapshot
from tests.support.stores import column, destroy, run_sql, statedb, tree

SECRET = "The transfer is on its way."
PRELUDE = f"""
import json, queue, time
from gateway import delivery_ledger as replies
from hermes_state import SessionDB
from tools import async_delegation as delegations
db = SessionDB()

def route(name, resumes):
    db.save_gateway_routing_entry(name, json.dumps(dict(session_id=name, resume_pending=resumes)), scope="s")

def owe(name):
    replies.record_obligation(
        obligation_id=name, session_key="k", platform="telegram", chat_id="7", thread_id=None, content={SECRET!r}
    )
    delegations._persist_dispatch(dict(delegation_id=name, dispatched_at=time.time(), goal={SECRET!r}))
    db.create_session(name, "cli")
    db.request_handoff(name, "telegram")
    route(name, True)

def finish(name):
    replies.mark_delivered(name)
    delegations._persist_completion(dict(delegation_id=name), dict())
    delegations.mark_completion_delivered(name)
    db.complete_handoff(name)
    route(name, False)

def prune():
    replies._RETENTION_SECONDS = delegations._DURABLE_RETENTION_SECONDS = -1
    replies._prune()
    delegations._prune_durable_records()

def start():
    events = queue.Queue()
    delegations.restore_undelivered_completions(events)
    routes = db.load_gateway_routing_entries(scope="s")
    print(json.dumps(dict(
        delivery_obligations=sorted(each["obligation_id"] for each in replies.sweep_recoverable()),
        async_delegations=sorted(each["delegation_id"] for each in events.queue),
        sessions=sorted(each["id"] for each in db.list_pending_handoffs()),
        gateway_routing=sorted(name for name, entry in routes.items() if json.loads(entry)["resume_pending"]),
    )))
"""
TABLES = ("delivery_obligations", "async_delegations", "sessions", "gateway_routing")
LATEST = {"operation": "restore", "restore_from": "latest", "accept_loss": -1}


def hermes(home, script):
    command = [hermes_python(), "-c", f"{PRELUDE}\n{script}\ndb.close()"]
    return subprocess.check_output(command, env={**os.environ, "HERMES_HOME": str(home)}, text=True)


def taken_up(store, tmp_path):
    """What Hermes would do if it started on a copy of the store."""
    home = tmp_path / f"start-{len(os.listdir(tmp_path))}"
    home.mkdir()
    for path in store.parent.glob(f"{store.name}*"):
        if path.name in (store.name, f"{store.name}-wal"):
            shutil.copy(path, home / path.name.replace(store.name, "state.db"))
    return json.loads(hermes(home, "start()").splitlines()[-1])


def everywhere(*names):
    return {table: list(names) for table in TABLES}


def done(host, **options):
    result = host.recover(**options)
    assert result["outcome"] == "recovered", result["summary"]
    assert SECRET not in json.dumps(result)
    return result


@pytest.fixture(scope="session")
def owing(built_once, inline):
    def build(folder):
        folder.mkdir(exist_ok=True)
        shutil.copy(inline.newest, folder / "state.db")
        hermes(folder, "owe('a'); owe('b'); owe('c')")
        run_sql(folder / "state.db", "PRAGMA wal_checkpoint(TRUNCATE)")

    return built_once("owing", build) / "state.db"


@pytest.fixture
def copy(host, owing):
    """A snapshot in which a, b and c are owed."""
    shutil.copy(owing, host.store)
    return snapshot(host.store)["snapshot"]


def test_a_restore_repeats_nothing_that_was_finished_pruned_or_finished_meanwhile(host, copy, tmp_path):
    hermes(host.home, "finish('a'); prune()")
    say(host)
    prepared = host.prepare(**LATEST)
    assert prepared["report"]["already_done"] == everywhere("a")
    hermes(host.home, "finish('b')")
    result = host.commit(prepared, **LATEST)

    assert result["report"]["already_done"] == everywhere("a", "b") and "may_repeat" not in result["report"]
    assert "not done again: 2 outgoing messages ('a', 'b'), 2 delegations" in " ".join(result["summary"])
    assert taken_up(host.store, tmp_path) == everywhere("c")
    assert host.prepare(**LATEST)["outcome"] == "healthy"

    hermes(host.home, "finish('c')")
    assert "may_repeat" not in done(host, operation="rollback")["report"]
    assert taken_up(host.store, tmp_path) == everywhere()


def test_a_restore_keeps_a_result_that_has_arrived_and_is_still_owed(host, copy):
    hermes(host.home, "delegations._persist_completion(dict(delegation_id='a'), dict())")
    say(host)
    assert "already_done" not in done(host, **LATEST)["report"]
    query = "SELECT state || ' ' || delivery_state FROM async_delegations WHERE delegation_id = 'a'"
    assert column(host.store, query) == ["completed pending"]


def test_a_restore_over_damage_uses_the_rows_and_indexes_that_can_be_read(host, copy, tmp_path):
    hermes(host.home, "finish('a')")
    # Only the delegations have an index that holds their state.
    destroy(host.store, column(host.store, "SELECT rootpage FROM sqlite_master WHERE name IN (?, ?)", *TABLES[:2]))
    assert done(host, **LATEST)["report"]["may_repeat"] == {"delivery_obligations": ["a", "b", "c"]}
    assert taken_up(host.store, tmp_path) == {**everywhere("b", "c"), "delivery_obligations": ["a", "b", "c"]}


def test_a_restored_conversation_is_not_handed_off_again(host, copy):
    hermes(host.home, "finish('a'); db.append_message('a', 'user', 'later')")
    assert done(host, **LATEST, sessions=["a"])["report"]["already_done"] == {"sessions": ["a"]}
    assert column(host.store, "SELECT handoff_state FROM sessions WHERE id = 'a'") == ["completed"]
    assert host.prepare(**LATEST, sessions=["a"])["outcome"] == "healthy"


def test_a_merge_does_not_reopen_what_was_pruned(host, copy, tmp_path):
    hermes(host.home, "finish('a'); prune()")
    merge = {"operation": "merge", "restore_from": "latest", "confirm": ["one"]}
    done(host, **merge)
    assert taken_up(host.store, tmp_path) == everywhere("b", "c")
    assert host.prepare(**merge)["outcome"] == "healthy"


def test_healing_waits_for_a_person_if_only_a_copy_has_the_ledger(host, copy, tmp_path):
    hermes(host.home, "finish('a')")
    destroy(host.store, column(host.store, "SELECT rootpage FROM sqlite_master WHERE name = ?", "delivery_obligations"))
    refusal = host.prepare(unattended=True)
    assert refusal["code"] == "needs_consent"
    assert "May happen twice: 3 outgoing messages ('a', 'b', 'c')." in refusal["msg"]
    assert stakes.beyond_lossless({**refusal["report"], "may_repeat": {}}) is None

    assert done(host)["report"]["may_repeat"] == {"delivery_obligations": ["a", "b", "c"]}
    assert taken_up(host.store, tmp_path) == {**everywhere("b", "c"), "delivery_obligations": ["a", "b", "c"]}


def test_an_index_knows_that_a_handoff_is_over(host, copy):
    hermes(host.home, "finish('a')")
    sessions = tree(host.store, "sessions")
    (rowid,) = column(host.store, "SELECT rowid FROM sessions WHERE id = 'a'")
    destroy(host.store, [sessions.rows[rowid][0][0]])
    report = done(host, accept_loss=-1)["report"]
    assert report["already_done"] == {"sessions": ["a"]} and "may_repeat" not in report
    assert column(host.store, "SELECT id FROM sessions WHERE handoff_state = 'pending' ORDER BY id") == ["b", "c"]


@pytest.mark.parametrize("options", [{"accept_loss": -1}, LATEST], ids=["recover", "restore"])
def test_after_a_wipe_a_missing_row_proves_nothing(host, copy, tmp_path, options):
    for path in host.home.glob("state.db*"):
        path.unlink()
    hermes(host.home, "owe('new'); finish('new'); db.append_message('new', 'user', 'hello')")
    result = done(host, **options)
    assert result["report"]["may_repeat"] == taken_up(host.store, tmp_path) == everywhere("a", "b", "c")
    assert any(line.startswith("May happen twice: 3 outgoing messages") for line in result["summary"])


def test_a_file_is_exactly_the_past_and_says_what_hermes_would_take_up(host, owing, tmp_path):
    shutil.copy(owing, host.store)
    run_sql(
        host.store,
        "UPDATE delivery_obligations SET attempts = 3 WHERE obligation_id = 'b';"
        "UPDATE delivery_obligations SET created_at = created_at - 90000 WHERE obligation_id = 'c'",
    )
    snapshot(host.store)
    hermes(host.home, "finish('a')")
    output = tmp_path / "past.db"
    said = statedb("restore", host.store, "--at", "latest", "--output", output)
    assert "May happen twice: 1 outgoing message ('a'), 3 delegations" in said.stdout, said.stderr
    report = json.loads(output.with_name("past.db.recovery.json").read_text())
    assert report["may_repeat"] == taken_up(output, tmp_path)
