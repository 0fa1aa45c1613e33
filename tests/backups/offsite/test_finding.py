"""A search fetches the newest copy off the host only if the host has no point."""

import json

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import to_file
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search import find

from tests.support.conversations import delete, say
from tests.support.increments import increment
from tests.support.stores import column

pytestmark = pytest.mark.root


def test_a_conversation_that_only_a_copy_off_the_host_has(offsite, chats, tmp_path):
    def search():
        return find.find(offsite.store(), [], deleted=True, as_command=lambda step: json.dumps(step["options"]))

    increment(chats)
    say(chats, "brief", "a zebra")
    increment(chats)
    delete(chats, "brief")
    offsite.back_up()
    assert search()["not_searched"] == ["the copies off the host, which may go back further"]
    offsite.lose_the_copies()

    result = search()
    (found,) = result["conversations"]
    assert not result["not_checked"] and "before the newest" in result["not_searched"][0]
    to_file.restore(offsite.store(), json.loads(found["restore"])["restore_from"], str(tmp_path / "then.db"), ["brief"])
    assert column(tmp_path / "then.db", "SELECT content FROM messages") == ["a zebra"]
