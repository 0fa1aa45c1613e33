"""Restoring single conversations leaves all else as it is."""

import pytest

from tests.support.conversations import delete, hold, said, save
from tests.support.host import Host
from tests.support.increments import increment, rows
from tests.support.stores import column, run_sql

QUICKLY = {"operation": "restore", "settle_seconds": 0}


@pytest.fixture
def host(chats):
    with Host(chats.parent) as host:
        save(chats)
        hold(chats, "new")
        run_sql(chats, "UPDATE sessions SET title = 'Plans' WHERE id = 'new-0'")
        host.then = repr(increment(chats)["certain_until"])
        yield host


def test_a_deleted_conversation_comes_back_while_hermes_writes(host):
    wanted = [each for each in said(host.store) if each[0] == "new-0"]
    delete(host.store, "new-0")
    delete(host.store, "old-3")
    run_sql(host.store, "UPDATE sessions SET title = 'Plans' WHERE id = 'old-4'")
    rest = said(host.store)
    increment(host.store)
    host.start()
    options = {**QUICKLY, "restore_from": host.then, "sessions": ["new-0"]}
    prepared = host.prepare(**options)
    host.wait_for_commits()
    assert host.commit(prepared, **options)["msg"].startswith("Restored:")
    host.assert_no_commit_lost()
    assert [each for each in said(host.store) if each[0] != "testbed-writer"] == sorted(rest + wanted, key=repr)
    assert column(host.store, "SELECT title FROM sessions WHERE title NOTNULL ORDER BY 1") == ["Plans", "Plans (new-0)"]
    assert len(column(host.store, "SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'new'")) == 10
    assert host.prepare(**options)["outcome"] == "healthy"


def test_later_messages_of_that_conversation_need_consent_or_a_merge(host):
    run_sql(host.store, "DELETE FROM messages WHERE id IN (21, 403)")
    hold(host.store, "new", 1, 2)
    before, options = rows(host.store), {**QUICKLY, "restore_from": host.then, "sessions": ["new-0"]}
    refused = host.prepare(**options)
    assert refused["code"] == "needs_consent" and "2 messages would be lost" in refused["msg"]
    assert (
        host.prepare(**{**options, "sessions": ["nwe-0"]})["code"] == "no_such_session" and rows(host.store) == before
    )
    assert host.recover(**{**options, "operation": "merge", "confirm": ["one"]})["outcome"] == "recovered"
    counts = "SELECT count(*) FROM messages WHERE session_id IN ('new-0', 'old-1') GROUP BY session_id"
    assert column(host.store, counts) == [12, 19]


def test_ids_that_other_messages_have_taken_are_not_reused(host):
    wanted = column(host.store, "SELECT content FROM messages WHERE session_id = 'new-0' ORDER BY id")
    delete(host.store, "new-0")
    run_sql(host.store, "UPDATE sqlite_sequence SET seq = 400")
    hold(host.store, "other", 1, 4)
    assert host.recover(**QUICKLY, restore_from=host.then, sessions=["new-0"])["outcome"] == "recovered"
    assert column(host.store, "SELECT content FROM messages WHERE session_id = 'new-0' ORDER BY id") == wanted
    assert column(host.store, "SELECT id FROM messages WHERE session_id = 'other-0'") == [401, 402, 403, 404]


def test_a_change_beside_the_text_is_undone_too(host):
    run_sql(host.store, "UPDATE messages SET reasoning = 'altered' WHERE id = 402")
    assert host.recover(**QUICKLY, restore_from=host.then, sessions=["new-0"])["outcome"] == "recovered"
    assert column(host.store, "SELECT count(reasoning) FROM messages") == [0]
