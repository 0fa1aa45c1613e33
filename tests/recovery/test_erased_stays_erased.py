"""A copy that an erasure has not reached does not bring the conversation back."""

import json
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import erasures
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search import find
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes.store import Wanted
from ansible_collections.hermes_ops.statedb.plugins.module_utils.salvage.request import SalvageRequest

from testbed.hermes import hermes_python
from tests.support.conversations import delete, hold, leaves_with, said
from tests.support.host import Host
from tests.support.snapshots import snapshot, store_at
from tests.support.stores import column, destroy, run_sql
from tests.support.traces import SECRET, TRACE, confide


@pytest.fixture
def unreached(chats):
    """A snapshot that still has the conversation, which is on record as erased and is gone from the store."""
    confide(chats, "private")
    hold(chats, "later", 1, 3)
    copy = snapshot(chats)["snapshot"]
    delete(chats, "private")
    run_sql(chats, "INSERT INTO messages_fts (messages_fts) VALUES ('rebuild'); VACUUM")
    erasures.add(store_at(chats), {"private": time.time()})
    return copy


@pytest.fixture
def operate(chats):
    def run(outcome="recovered", **options):
        result = (host.recover if outcome == "recovered" else host.prepare)(settle_seconds=0, **options)
        assert result["outcome"] == outcome, result["summary"]
        return result

    with Host(chats.parent) as host:
        yield run


def assert_is_without(path, expected):
    assert said(path) == expected and TRACE.encode() not in path.read_bytes()
    assert not column(path, "SELECT id FROM sessions WHERE id = 'private'")


def test_a_recovery_after_a_wipe_or_damage(chats, operate, unreached):
    expected = said(chats)
    destroy(chats, leaves_with(chats, "later-0 turn 1:"))
    output = chats.parent.parent / "new.db"
    request = SalvageRequest([str(chats), unreached], str(output), Wanted(python=str(hermes_python())))
    assert not request.recover(allow_partial=True)["tables"]["messages"]["partial_keys"]
    assert_is_without(output, expected)
    chats.write_bytes(b"")
    operate(accept_loss=-1)
    assert_is_without(chats, expected)


def test_a_merge_brings_only_the_others_and_what_hermes_has_written_under_that_id_since_stays(
    chats, operate, unreached
):
    run_sql(
        chats,
        f"INSERT INTO sessions (id, source, started_at) VALUES ('private', 'cli', {time.time()}); "
        f"INSERT INTO messages (session_id, role, content, timestamp) VALUES ('private', 'user', 'new', {time.time()})",
    )
    expected = said(chats)
    delete(chats, "old-4")
    result = operate(operation="merge", restore_from=unreached, confirm=["here"], host_name="here")
    assert said(chats) == expected and TRACE.encode() not in chats.read_bytes()
    assert result["report"]["added"] == {"messages": 20, "sessions": 1}


def test_a_restore_in_place_to_a_file_or_of_that_conversation(chats, operate, unreached, tmp_path):
    expected = said(chats)
    to_file.restore(store_at(chats), unreached, str(tmp_path / "then.db"))
    assert_is_without(tmp_path / "then.db", expected)
    with pytest.raises(StatedbError, match="has been erased"):
        to_file.restore(store_at(chats), unreached, str(tmp_path / "one.db"), ["private"])
    delete(chats, "old-4")
    operate(operation="restore", restore_from=unreached)
    assert_is_without(chats, expected)


def test_a_rollback_to_a_store_that_has_it_is_refused(chats, operate):
    confide(chats, "private")
    saved = snapshot(chats)["snapshot"]
    hold(chats, "later")
    operate(operation="restore", restore_from=saved, accept_loss=-1)
    erasures.add(store_at(chats), {"private": time.time()})
    assert "was erased" in operate("refused", operation="rollback")["msg"]


def test_a_search_does_not_show_it(chats, unreached):
    def found():
        return [
            each["id"] for each in find.find(store_at(chats), [SECRET], deleted=False, as_command=str)["conversations"]
        ]

    assert found() == []
    for record in chats.parent.parent.rglob(erasures.FILE):
        record.unlink()
    assert found() == ["private"]


def test_a_transcript_gives_only_the_turns_since_the_erasure(chats, operate, unreached):
    turns = [(SECRET, None), (f"{SECRET} again", time.time() - 60), ("afterwards", time.time() + 1)]
    lines = (json.dumps({"role": "user", "content": text, "timestamp": at}) + "\n" for text, at in turns)
    (chats.parent / "sessions").mkdir(exist_ok=True)
    (chats.parent / "sessions" / "private.jsonl").write_text("".join(lines))
    shutil.copy(chats.parent / "sessions" / "private.jsonl", chats.parent / "sessions" / "other.jsonl")
    operate(import_unsaved=True)
    assert column(chats, "SELECT content FROM messages WHERE session_id = 'private'") == ["afterwards"]
    assert column(chats, "SELECT count(*) FROM messages WHERE session_id = 'other'") == [3]
