"""Pulling snapshots to the workstation."""

import base64
import os
import tracemalloc

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull import pull

from testbed.host_state import snapshots_of
from tests.support.snapshots import names, plant, store_at


class Link:
    """A host's snapshots, and a workstation that pulls them."""

    def __init__(self, store, tmp_path):
        self.store, self.there, self.here = store_at(store), snapshots_of(store.parent), tmp_path / "pulled"
        self.offsets, self.breaks_at = [], None

    def plant(self, name, **options):
        return plant(self.there, name, store=self.store.path, **options)

    def read(self, name, offset):
        if offset == self.breaks_at:
            raise ConnectionError
        self.offsets.append(offset)
        return transfer.read_piece(self.store, name, offset)

    def pull(self, days=30, dry_run=False):
        self.offsets = []
        return pull(transfer.offer(self.store), str(self.here), days, self.read, dry_run=dry_run)


@pytest.fixture
def link(store, tmp_path):
    return Link(store, tmp_path)


def test_a_pull_takes_what_is_lacking_and_within_retention(link):
    for day in range(1, 4):
        link.plant(f"day{day}", hours=24 * day)
    link.plant("lean", hours=0)
    assert link.pull(2, dry_run=True)["changed"] and not link.here.exists()
    assert link.pull(2)["changed"] and names(link.here) == ["day1", "day2"]
    assert not link.pull(2)["changed"] and not link.offsets
    link.plant("day0", hours=0)
    (link.here / "day1.gz").write_bytes(b"rotted")
    assert len(link.pull(2)["removed"]) == 1 and names(link.here) == ["day0", "day1"]
    assert (link.here / "day1.gz").read_bytes() == (link.there / "day1.gz").read_bytes()
    assert {path.stat().st_mode & 0o777 for path in link.here.iterdir()} == {0o600}


def test_a_large_pull_goes_on_where_it_broke_in_bounded_memory(link, monkeypatch):
    monkeypatch.setattr(transfer, "PIECE", 1 << 18)
    content = os.urandom(40 << 18)
    link.plant("large", hours=0, content=content)
    link.breaks_at = 3 << 18
    with pytest.raises(ConnectionError):
        link.pull()
    assert names(link.here) == []
    link.breaks_at = None
    tracemalloc.start()
    link.pull()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert link.offsets[0] == 3 << 18 and peak < len(content) / 3
    assert (link.here / "large.gz").read_bytes() == content


def test_a_spoiled_snapshot_is_not_kept_and_the_others_are(link):
    link.plant("good", hours=30)
    link.plant("bad", hours=0).write_bytes(b"x" * 100)
    result = link.pull()
    assert result["failed"] and "does not match its checksum" in result["msg"]
    assert sorted(os.listdir(link.here)) == ["good.gz", "good.gz.manifest.json"]


def test_a_host_that_starts_again_overwrites_and_removes_nothing(link):
    link.plant("same", hours=48, content=b"before", highest_message_id=500)
    link.pull(1)
    link.plant("same", hours=0, content=b"after", highest_message_id=3)
    link.pull(1)
    assert sorted(path.read_bytes() for path in link.here.glob("*.gz")) == [b"after", b"before"]
    assert not link.pull(1)["changed"]


def test_a_hosts_names_stay_inside_the_folder(link):
    link.plant("x", hours=0, content=b"x")
    (offered,) = transfer.offer(link.store)
    arguments = (str(link.here), 1, lambda *_: base64.b64encode(b"x"))
    with pytest.raises(StatedbError, match="no snapshot of ours"):
        pull([{**offered, "sha256": "/../../x"}], *arguments, dry_run=False)
    assert pull([{**offered, "snapshot": "../../up.gz"}], *arguments, dry_run=False)["pulled"] == [
        str(link.here / "up.gz")
    ]
