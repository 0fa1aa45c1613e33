"""Restore, merge, rollback, reset and compaction, through the engine's two calls."""

import json
import os
import shutil
import time
from operator import attrgetter

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import build
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import request
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.report import report as reports

from testbed import incident, judge, later_hermes
from testbed.hermes import fill
from testbed.host_state import incidents_of
from tests.support.puppets import Puppet, delete_sidecars, say, written
from tests.support.snapshots import backdate, snapshot
from tests.support.stores import column, destroy, digests, query, run_sql, tree

CONFIRMED = {"confirm": ["one"]}
GENERATIONS = "CREATE TABLE conversation_generations (source, session_key, n, PRIMARY KEY (source, session_key))"


def done(host, operation, **options):
    result = host.recover(operation=operation, **options)
    assert result["outcome"] == "recovered", result["summary"]
    return result


def changes_nothing(host, operation, **options):
    before = digests(host.home)
    result = host.prepare(operation=operation, **options)
    assert digests(host.home) == before
    assert not result["changed"]
    return result


def conversations(store):
    return sorted(query(store, "SELECT session_id, timestamp, role, CAST(content AS BLOB) FROM messages"), key=repr)


@pytest.mark.parametrize("operation", request.OPERATIONS.values(), ids=lambda each: each.name)
def test_each_operation_has_its_builder(operation):
    if operation.changes_hermes:
        assert not operation.builder
    else:
        assert callable(attrgetter(operation.builder)(build.operations))


def test_restore_shows_the_loss_needs_consent_and_can_be_undone(host, inline):
    taken = snapshot(host.store)["snapshot"]
    backdate(taken, days=2)
    texts = say(host)
    snapshot(host.store, lean=True)
    run_sql(
        host.store,
        f"{GENERATIONS}; INSERT INTO conversation_generations VALUES ('a', 'b', 7); PRAGMA journal_mode = DELETE",
    )
    wanted = {"restore_from": "yesterday"}

    refusal = changes_nothing(host, "restore", **wanted)
    assert refusal["outcome"] == "refused" and "3 messages in 1 session, from" in " ".join(refusal["summary"])
    assert any(".lean-" in line and line.endswith("(not needed)") for line in refusal["summary"]), refusal["summary"]
    prepared = host.prepare(operation="restore", accept_loss=3, **wanted)
    assert column(host.incidents[0] / ".new.db", "PRAGMA journal_mode") == ["delete"]
    assert host.commit(prepared, accept_loss=3)["msg"].startswith("Restored: ")

    assert judge.read_rows(host.store)["messages"] == judge.read_rows(inline.newest)["messages"]
    assert column(host.store, "SELECT n FROM conversation_generations") == [7]
    assert (
        changes_nothing(host, "restore", **wanted)["outcome"]
        == changes_nothing(host, "recover")["outcome"]
        == "healthy"
    )

    texts += say(host)
    done(host, "rollback")
    assert list(written(host.store).values()) == texts
    assert changes_nothing(host, "rollback")["outcome"] == changes_nothing(host, "recover")["outcome"] == "healthy"


def test_consent_to_a_restore_is_checked_again_at_the_stop(host):
    snapshot(host.store)
    texts = say(host)
    prepared = host.prepare(operation="restore", restore_from="latest", accept_loss=3)
    texts += say(host)
    result = host.commit(prepared, accept_loss=3)
    assert (
        result["outcome"] == "failed"
        and "6 messages would be lost" in result["msg"]
        and list(written(host.store).values()) == texts
    )


def test_a_restored_store_that_is_younger_than_its_snapshots_is_not_wiped(host, tmp_path):
    snapshot(host.store)
    with Puppet(tmp_path / "elsewhere") as puppet:
        puppet.write("puppet", 3)
        puppet.close()
    done(host, "restore", restore_from=str(tmp_path / "elsewhere" / "state.db"), accept_loss=-1)
    assert len(conversations(host.store)) == 3 and host.prepare()["outcome"] == "healthy"


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (None, "Say which copy is meant"),
        ("state.db-19990101.gz", "no file on the host, no label and no date"),
        (
            "1999-01-01",
            "no good snapshot from '1999-01-01', which is 1999-01-01 23:59:59 UTC, or before. "
            "Its full snapshots are state.db-2",
        ),
        ("2999-01-01", "which is 2999-01-01 00:00:00 UTC and so in the future"),
        ("01/02/2026", "can be 2026-01-02 or 2026-02-01"),
        ("notes.txt", "not a SQLite database"),
    ],
)
def test_a_restore_from_what_is_no_copy(host, wanted, words):
    snapshot(host.store)
    (host.home / "notes.txt").write_text("some words")
    assert words in changes_nothing(host, "restore", restore_from=wanted, accept_loss=-1)["msg"]


def test_merge_gives_the_incidents_operator_the_messages_of_the_corrupt_file(host, inline):
    corrupt = host.store.rename(host.home / "state.db.corrupt")
    incident.damage(corrupt)
    shutil.copy(inline.older, host.store)
    texts = say(host)
    before, wanted = conversations(host.store), {"restore_from": corrupt.name}

    preview = changes_nothing(host, "merge", **wanted)
    assert "statedb_confirm=one" in preview["msg"] and "Added by the merge: " in " ".join(preview["summary"])
    host.start()
    done(host, "merge", **wanted, **CONFIRMED)
    host.wait_for_commits()
    host.stop()

    host.assert_no_commit_lost()
    assert {*before, *conversations(inline.newest)} <= set(conversations(host.store))
    assert list(written(host.store).values()) == texts
    assert len(conversations(host.store)) == len({*before, *conversations(inline.newest)}) + len(host.acked)
    assert changes_nothing(host, "merge", **wanted, **CONFIRMED)["outcome"] == "healthy"

    assert "statedb_accept_loss=true" in changes_nothing(host, "rollback")["msg"]
    done(host, "rollback", accept_loss=-1)
    host.assert_no_commit_lost()
    assert [row for row in conversations(host.store) if row[0] != "testbed-writer"] == before


def test_merge_brings_back_a_deleted_conversation_under_its_own_ids(host, inline):
    taken = snapshot(host.store)["snapshot"]
    (session,) = column(host.store, "SELECT session_id FROM messages WHERE id = 100")
    run_sql(
        host.store,
        "".join(f"DELETE FROM {name} WHERE session_id = '{session}';" for name in ("messages", "session_model_usage")),
    )
    run_sql(
        host.store,
        f"DELETE FROM sessions WHERE id = '{session}' AND id NOT IN (SELECT ifnull(parent_session_id, '') "
        "FROM sessions)",
    )
    done(host, "merge", restore_from=taken, **CONFIRMED)
    rows, expected = judge.read_rows(host.store), judge.read_rows(inline.newest)
    assert all(rows[name] == expected[name] for name in ("messages", "sessions", "session_model_usage"))


def test_a_damaged_store_is_not_merged_into_or_compacted(host, inline):
    host.damage_unseen()
    for operation in ("merge", "compact", "rollback"):
        assert (
            "Run hermes_ops.statedb.recover first"
            in changes_nothing(host, operation, restore_from=str(inline.older))["msg"]
        )


def test_rollback_of_a_recovery_keeps_new_rows_edits_and_deletions(host):
    assert "No incident" in changes_nothing(host, "rollback")["msg"]
    host.damage_unseen()
    host.start()
    done(host, "recover")
    host.wait_for_commits()
    host.stop()
    run_sql(host.store, "DELETE FROM messages WHERE id = 5; UPDATE messages SET content = 'edited' WHERE id = 6")
    host.start()
    result = done(host, "rollback")
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert query(host.store, "SELECT id, content FROM messages WHERE id IN (5, 6)") == [(6, "edited")]
    assert "its old fault again: gateway_routing" in " ".join(result["summary"])


def test_a_store_that_took_no_writes_does_not_go_back(host):
    destroy(host.store, tree(host.store, "sessions").interior[:1])
    done(host, "recover")
    assert "The old store cannot go back" in changes_nothing(host, "rollback", accept_loss=-1)["msg"]


def test_reset_needs_the_hosts_name_and_touches_nothing_else(host, inline):
    for name in ("kanban.db", "memories/MEMORY.md", "skills/a/SKILL.md"):
        (host.home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(inline.older, host.home / name)
    snapshot(host.store)
    host.start()
    others = {name: digest for name, digest in digests(host.home).items() if not name.startswith("state.db")}
    for typed in ([], ["true"], ["two"]):
        assert "statedb_confirm=one" in host.prepare(operation="reset", confirm=typed)["msg"]
    assert not host.incidents

    done(host, "reset", **CONFIRMED)

    host.wait_for_commits()
    assert column(host.store, "SELECT DISTINCT session_id FROM messages") == ["testbed-writer"]
    assert others.items() <= digests(host.home).items() and host.prepare()["outcome"] == "healthy"
    assert set(conversations(inline.newest)) <= set(conversations(host.incidents[0] / "replaced" / "state.db"))
    host.stop()
    done(host, "reset", **CONFIRMED)
    assert changes_nothing(host, "reset", **CONFIRMED)["outcome"] == "healthy"


@pytest.mark.parametrize("state", ["missing", "noise"])
def test_reset_of_a_store_that_nothing_can_read(host, state):
    snapshot(host.store)
    host.store.unlink() if state == "missing" else host.store.write_bytes(os.urandom(9999))
    done(host, "reset", **CONFIRMED)
    assert say(host) and host.prepare()["outcome"] == "healthy"


def test_compaction_under_a_live_writer_and_none_without_gain(host):
    fill(host.home, sessions=40, messages=900)
    run_sql(host.store, "DELETE FROM messages WHERE id > 100")
    size, before = host.store.stat().st_size, conversations(host.store)
    host.start()
    result = done(host, "compact")
    host.wait_for_commits()
    host.assert_no_commit_lost()
    assert host.store.stat().st_size < size / 2 and set(before) <= set(conversations(host.store))
    assert os.path.exists(result["report"]["incident"]["snapshot"])
    again = host.prepare(operation="compact")
    assert (
        not again["changed"] and "too little to gain" in again["msg"] and len(host.pids) == 2 == len(host.incidents) + 1
    )


@pytest.mark.parametrize("behaviour", ["converts", "loses rows"])
def test_compaction_through_a_stand_in_for_optimize_storage(host, tmp_path, behaviour):
    fill(host.home, sessions=40, messages=600)
    run_sql(host.store, "DELETE FROM messages WHERE id > 200")
    python = later_hermes.make(tmp_path / "later", "DELETE FROM messages WHERE id = 9" * (behaviour != "converts"))
    before = conversations(host.store)
    result = done(host, "compact", python=python)
    external = column(host.store, "SELECT count(*) FROM sqlite_master WHERE name = 'messages_fts_content'") == [0]
    assert conversations(host.store) == before and external == (behaviour == "converts")
    assert ("its result was not used" in " ".join(result["summary"])) == (behaviour != "converts")


def test_old_incidents_are_pruned_but_not_the_newest_a_young_one_or_one_with_loss(host):
    root = incidents_of(host.home)
    ages = {"1-old": 40, "2-lossy": 39, "3-quarantine": 38, "4-failed": 37, "5-unsaved": 36, "6-old": 8, "7-young": 6}
    for newest_is_old in (False, True):
        for name, days in {
            **ages,
            "7-young": 7.5 if newest_is_old else 6,
            "8-newest": 7.2 if newest_is_old else 1,
        }.items():
            (root / name).mkdir(parents=True, exist_ok=True)
            at = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - days * 86400))
            journal = {"store": str(host.store), "state": "end", "steps": [{"step": "capture", "at": at}]}
            journal.update(format=1, verdict="damaged", outcome="failed" if "failed" in name else "recovered")
            (root / name / "journal.json").write_text(json.dumps(journal))
            report = reports.of_copy(str(host.store), {}, verified=True)
            report["complete"] = name not in ("2-lossy", "5-unsaved")
            report["quarantine"] = "quarantine.db" if "quarantine" in name else None
            (root / name / "report.json").write_text(json.dumps(report))
        pruned = [os.path.basename(each) for each in host.prepare(operation="compact")["pruned"]]
        assert pruned == ["1-old", "6-old"] + ["7-young"] * newest_is_old
        assert {path.name for path in root.glob("[0-9]-*")} == {*ages, "8-newest"} - set(pruned)


def test_a_restore_over_a_store_that_cannot_all_be_read_needs_consent(host):
    snapshot(host.store)
    say(host, count=30)
    destroy(host.store, tree(host.store, "messages").leaves[-2:])
    assert "an unknown number" in changes_nothing(host, "restore", restore_from="latest", accept_loss=999)["msg"]


def test_an_operation_stands_back_if_the_wal_is_deleted_before_its_stop(host):
    snapshot(host.store)
    host.start()
    prepared = host.prepare(operation="restore", restore_from="latest", accept_loss=-1)
    delete_sidecars(host.store)
    assert (
        "Run hermes_ops.statedb.recover first" in host.commit(prepared, accept_loss=-1)["msg"] and len(host.pids) == 1
    )


def test_rollback_does_not_revive_what_was_caught_up_and_then_deleted(host):
    host.damage_unseen()
    prepared = host.prepare()
    say(host)
    host.commit(prepared)
    run_sql(host.store, "DELETE FROM messages WHERE session_id = 'puppet'")
    done(host, "rollback")
    assert written(host.store) == {}


def test_what_a_restore_left_behind_does_not_come_back_after_a_wipe(host, inline):
    snapshot(host.store)
    say(host)
    done(host, "restore", restore_from="latest", accept_loss=-1)
    host.store.unlink()
    texts = say(host, "puppet-later")
    done(host, "recover", accept_loss=-1)
    assert list(written(host.store).values()) == texts and set(conversations(inline.newest)) < set(
        conversations(host.store)
    )
