"""Labels and a restore to the minute, as an operator runs them."""

from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing

from tests.support.conversations import delete, hold, said
from tests.support.host import Host, ansible, printed
from tests.support.increments import increment
from tests.support.snapshots import store_at


def test_from_a_label_to_a_restore_of_one_conversation(chats):
    with Host(chats.parent) as host:
        assert "pinned as 'before-upgrade'" in host.play("snapshot", statedb_snapshot_label="before-upgrade").stdout
        hold(chats, "new")
        wanted, then = said(chats), increment(chats)["certain_until"]
        hold(chats, "new", 1, 2)
        delete(chats, "old-1")
        increment(chats)

        listed = "\n".join(listing.of(store_at(chats))["summary"])
        assert "pinned as 'before-upgrade'" in listed and "increments" in listed

        at = dates.exactly(then)
        refused = host.play("restore", "-e", f"statedb_restore_from={at}", "-e", "statedb_sessions=new-0")
        assert refused.returncode == 2 and "the increment of" in refused.stdout, refused.stdout
        (command,) = printed(refused.stdout)
        assert ansible(*command).returncode == 0
        assert said(chats) == [each for each in wanted if each[0] != "old-1"]
        assert "unpinned 1 snapshot" in host.play("snapshot", statedb_snapshot_unpin="before-upgrade").stdout
