"""Labels and a restore to the minute, as an operator runs them."""

import re
import shutil
from functools import partial
from pathlib import Path

from ansible_collections.hermes_ops.statedb.plugins.module_utils import dates
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import homes
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull import pull

from tests.support.conversations import delete, hold, said, save
from tests.support.host import Host, ansible, printed
from tests.support.increments import increment
from tests.support.snapshots import store_at
from tests.support.stores import run_sql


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


def test_the_workstations_copies_are_listed_checked_and_keep_their_doubts(chats, tmp_path):
    run_sql(chats, "UPDATE messages SET reasoning = 'the limit is 100' WHERE id = 7")
    increment(chats)
    chats.write_bytes(chats.read_bytes().replace(b"limit is 100", b"limit is 900"))
    increment(chats)
    save(chats)
    store = store_at(chats)
    folder = tmp_path / "pulled" / "one" / homes.label(store.folder, store.account) / "default"
    (pulled,) = pull(transfer.offer(store), str(folder), 7, partial(transfer.read_piece, store), dry_run=False)[
        "pulled"
    ]
    shutil.rmtree(tmp_path / ".statedb")
    delete(chats, "old-*")
    with Host(chats.parent) as host:
        listed = host.play("catalog", statedb_pull_dir=str(tmp_path / "pulled")).stdout
        assert re.search(r"pulled .* yes +in doubt +state.db-", listed) and "In doubt: Message 7 " in listed, listed
        refused = host.play("restore", statedb_restore_upload=pulled).stdout
        assert "Message 7 changed" in refused and "accept_loss" in refused, refused
        Path(pulled).write_bytes(Path(pulled).read_bytes()[:-9])
        assert "does not match its checksum" in host.play("restore", statedb_restore_upload=pulled).stdout
