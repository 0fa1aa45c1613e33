"""A snapshot with a label is always taken, is restored by that name, and stays until it is unpinned."""

import json
from pathlib import Path

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.retention import Policy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import choice, labels
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError

from testbed.host_state import snapshots_of
from tests.support.conversations import hold, save
from tests.support.snapshots import backdate, snapshot, store_at
from tests.support.stores import statedb


def test_from_the_label_to_its_release(chats):
    plain = save(chats)
    first = json.loads(statedb("snapshot", chats, "--label", " before the upgrade ", "--json").stdout)
    labelled = Path(first["snapshot"])
    assert first["changed"] and labelled != plain and "pinned as 'before the upgrade'" in first["summary"]
    hold(chats, "after")
    save(chats)
    for each in (plain, labelled):
        backdate(each, days=30)

    def rotated():
        return retention.rotate(store_at(chats), Policy(1, max_bytes=1))

    assert rotated() == [str(plain)]
    assert choice.choose(store_at(chats), "before the upgrade").source == str(labelled)
    assert labels.unpin(store_at(chats), "before the upgrade", dry_run=True)["changed"] and not rotated()
    assert statedb("snapshot", chats, "--unpin", "before the upgrade").stdout.startswith("unpinned 1 snapshot")
    assert not labels.unpin(store_at(chats), "before the upgrade")["changed"]
    assert rotated() == [str(labelled)]


def test_a_label_that_is_used_again_means_the_new_snapshot_and_keeps_both(chats, in_process):
    old, new = (snapshot(chats, label="v1", lean=True) for _ in range(2))
    assert old["snapshot"] in new["warnings"][0] and choice.choose(store_at(chats), "v1").source == new["snapshot"]
    with pytest.raises(StatedbError, match="These are pinned: 'v1'"):
        labels.unpin(store_at(chats), "v2")
    assert len(labels.unpin(store_at(chats), "v1")["unpinned"]) == 2


@pytest.mark.parametrize("label", ["", "a\nb", "x" * 101, "latest", "2026-03-01", "yesterday"])
def test_labels_that_could_not_be_restored_by_are_refused(chats, label):
    with pytest.raises(StatedbError) as raised:
        snapshot(chats, label=label)
    assert raised.value.code == "bad_setting" and not snapshots_of(chats.parent).exists()
