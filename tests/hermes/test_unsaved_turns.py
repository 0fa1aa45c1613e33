"""The turns that Hermes set aside come in once, in order and without doubles. The files are in Hermes 0.22's form."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.operations import unsaved_turns

from testbed.hermes import hermes_python
from tests.support.stores import column, digests, query, run_sql

T = 1_790_000_000.0


def turn(content, at=None, role="user", **more):
    return {"role": role, "content": content, "tool_calls": None, "timestamp": at and T + at, **more}


def set_aside(home, session, *turns, tail=""):
    (home / "sessions").mkdir(exist_ok=True)
    with open(home / "sessions" / f"{session}.jsonl", "a", encoding="utf-8") as file:
        file.write("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in turns) + tail)


def leave_pending(home, name, reason, **data):
    (home / "pending_messages").mkdir(exist_ok=True)
    payload = {"session_key": "agent:main:irc", "reason": reason, "ts": int(T), "data": data}
    (home / "pending_messages" / name).write_text(json.dumps(payload))


def store_turns(store, *turns):
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("INSERT INTO sessions (id, source, started_at) VALUES ('chat', 'cli', ?)", (T,))
        db.executemany(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('chat', :role, :content, :timestamp)",
            turns,
        )


def lacking(store):
    with closing(sqlite3.connect(store)) as db:
        found = unsaved_turns._lacking(db, str(store.parent), {})
        return [each.fields["content"] for _, turns in found for each in turns]


A, B, C = turn("a"), turn("b", role="assistant"), turn("c")
STORED = [turn("yes", 1), turn("fine", 2, "assistant"), turn("more", 3), turn("done", 4, "assistant")]


@pytest.mark.parametrize(
    ("lines", "tail", "expected"),
    [
        pytest.param([A, A, B, C], "", ["a", "b", "c"], id="each flush writes all again"),
        pytest.param([A, B, A, A, B, A, C], "", ["a", "b", "a", "c"], id="a text said twice, without times"),
        pytest.param([turn("a", 9), turn("a", 9), turn("a", 10)], "", ["a", "a"], id="a text said twice, with times"),
        pytest.param([A, B, C, A, B], '{"role": "us', ["a", "b", "c"], id="a torn last flush"),
        pytest.param([A, B, C, C, turn("d")], "", ["a", "b", "c", "d"], id="two outages"),
        pytest.param(
            [turn("yes", 9), turn("", role="session_meta"), [1]], "", ["yes"], id="a text that was stored once"
        ),
        pytest.param([turn("more"), B], "", ["more", "b"], id="the same without a time"),
        pytest.param([*STORED[2:], turn("new", 5)], "", ["new"], id="turns that were stored after all"),
        pytest.param([turn("more"), turn("done", role="assistant"), A], "", ["a"], id="the same without times"),
        pytest.param(
            [{**each, "timestamp": f"2026-09-21T14:00:0{at}"} for at, each in enumerate([*STORED, A])],
            "",
            ["a"],
            id="a whole transcript of an older release",
        ),
        pytest.param(
            [turn("a", 9, platform_message_id="7"), turn("a", 9.5, message_id="7")], "", ["a"], id="two writers"
        ),
    ],
)
def test_which_turns_the_store_lacks(chats, lines, tail, expected):
    store_turns(chats, *STORED)
    set_aside(chats.parent, "chat", *lines, tail=tail)
    assert lacking(chats) == expected


def test_what_hermes_is_about_to_replay_is_left_to_it(chats):
    turns = [turn(text, at) for at, text in enumerate(("kept", "spooled", "queued", "rejected", "history"), 1)]
    set_aside(chats.parent, "chat", *turns)
    leave_pending(chats.parent, "pending-1.json", "transcript_cap_drop", session_id="chat", message=turns[1])
    leave_pending(chats.parent, "pending-2.json", "transcript_cap_drop", session_id="other", message=turns[0])
    leave_pending(chats.parent, "pending-3.json", "shutdown", text="queued")
    leave_pending(chats.parent, "pending-4.json.bad", "transcript_cap_drop", session_id="chat", message=turns[3])
    leave_pending(chats.parent, "pending-5.json", "shutdown-with-unpersisted-agent-history", messages=turns[4:])
    (chats.parent / "pending_messages" / "pending-6.json").write_text("[")
    assert lacking(chats) == ["kept", "rejected", "history"]


def test_the_same_text_from_another_chat_is_not_left_to_hermes(chats):
    set_aside(chats.parent, "old-1", turn("yes", 1))
    set_aside(chats.parent, "old-2", turn("yes", -86400))
    run_sql(chats, "UPDATE sessions SET session_key = 'agent:main:telegram' WHERE id = 'old-1'")
    leave_pending(chats.parent, "pending-1.json", "shutdown", text="yes")
    assert lacking(chats) == ["yes", "yes"]


def test_an_older_releases_transcript_brings_back_nothing_that_was_deleted_or_rewritten(chats):
    whole = [{**each, "timestamp": f"2026-09-21T14:00:0{at}"} for at, each in enumerate(STORED)]
    set_aside(chats.parent, "deleted", *whole)
    set_aside(chats.parent, "chat", *whole)
    store_turns(chats, STORED[0], turn("a summary", 8, "assistant"))
    assert lacking(chats) == []


@pytest.mark.slow
@pytest.mark.faces_hermes
def test_a_recovery_offers_them_and_brings_them_in_once(host):
    calls = [{"id": "call_1", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}]
    turns = [
        turn("Zürich'); DROP TABLE messages; --", 1, _row_id=3, observed=False),
        turn(None, 2, "assistant", tool_calls=calls, reasoning="hm", _compressed_summary=False),
        turn("ok", None, "tool", tool_call_id="call_1", tool_name="terminal"),
        turn([{"type": "text", "text": "parts"}], 4),
    ]
    set_aside(host.home, "lost-chat", turns[0], *turns)
    files = digests(host.home / "sessions")
    host.damage_unseen()
    host.start()
    offered = host.recover(settle_seconds=0)
    assert offered["unsaved_turns"]["to_import"] == 4 and "lacks 4 unsaved turns" in "\n".join(offered["summary"])
    stored = "SELECT role, tool_call_id, tool_calls NOTNULL FROM messages WHERE session_id = 'lost-chat' ORDER BY id"
    assert query(host.store, stored) == []

    options = {"import_unsaved": True, "settle_seconds": 0}
    result = host.recover(**options)
    assert result["outcome"] == "recovered" and "Brought in: 4 unsaved turns" in result["summary"]
    assert query(host.store, stored) == [
        ("user", None, 0),
        ("assistant", None, 1),
        ("tool", "call_1", 0),
        ("user", None, 0),
    ]
    assert column(host.store, "SELECT message_count FROM sessions WHERE id = 'lost-chat'") == [4]
    assert lacking(host.store) == [] and digests(host.home / "sessions") == files
    host.wait_for_commits()
    host.assert_no_commit_lost()

    # Another SQLite than Hermes' would split these texts differently, and so damage the trigram index.
    clear = "from hermes_state import SessionDB; db = SessionDB(); db.clear_messages('lost-chat'); db.close()"
    subprocess.run([hermes_python(), "-c", clear], env={**os.environ, "HERMES_HOME": str(host.home)}, check=True)
    assert query(host.store, stored) == []
    assert host.prepare(**options)["outcome"] == "healthy"
    set_aside(host.home, "lost-chat", *turns, turn("later", 9))
    assert host.recover(**options)["unsaved_turns"]["imported"] == 1


@pytest.mark.slow
def test_a_turn_that_cannot_be_stored_is_no_success_and_hermes_runs_again(host):
    set_aside(host.home, "odd", turn("a", 1, token_count={"not": "a number"}))
    set_aside(host.home, "plain", turn("b", 2))
    host.start()
    result = host.recover(import_unsaved=True, settle_seconds=0)
    assert (result["outcome"], result["code"], result["unsaved_turns"]["imported"]) == ("failed", "import_failed", 1)
    host.wait_for_commits()
