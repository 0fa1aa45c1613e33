import base64
import os
import tracemalloc

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.snapshots import retention, transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.snapshots.retention import Policy

from tests.support.snapshots import names, plant, store_at


def rotate(folder, days=3, lean=2, cap=None):
    retention.rotate(str(folder), "/state.db", Policy(days, lean, cap))
    return names(folder)


def test_it_counts_days_that_have_a_snapshot_and_lean_ones_apart(tmp_path):
    for day in (0, 40, 41, 42, 43):
        plant(tmp_path, f"day{day}", hours=24 * day)
    plant(tmp_path, "day41-again", hours=24 * 41)
    for hour in range(4):
        plant(tmp_path, f"lean{hour}", hours=hour)
    assert rotate(tmp_path) == ["day0", "day40", "day41", "day41-again", "lean0", "lean1"]
    assert len(list(tmp_path.iterdir())) == 12


def test_only_our_own_files_go(tmp_path):
    plant(tmp_path, "new", hours=0)
    plant(tmp_path, "ours", hours=100)
    plant(tmp_path, "of-another-store", hours=100, store="/other.db")
    plant(tmp_path, "of-a-later-release", hours=100, format=2)
    plant(tmp_path, "overwritten", hours=100).write_bytes(b"x" * 100)
    (tmp_path / "state.db-20200101.gz").write_bytes(b"theirs")
    assert rotate(tmp_path, days=1, cap=0) == [
        "new",
        "of-a-later-release",
        "of-another-store",
        "overwritten",
        "state.db-20200101",
    ]


@pytest.mark.parametrize("fault", ["suspect", "spoiled", "from the future"])
def test_a_bad_snapshot_pushes_no_good_one_out(tmp_path, fault):
    plant(tmp_path, "good", hours=500)
    for day in range(1, 5):
        hours = -24 * day if fault == "from the future" else 24 * day
        path = plant(tmp_path, f"bad{day}", hours=hours, suspect="wiped" if fault == "suspect" else None)
        if fault == "spoiled":
            path.write_bytes(b"x" * 100)
    assert "good" in rotate(tmp_path, days=1, cap=0)


def test_the_one_that_got_furthest_stays(tmp_path):
    for day, highest in enumerate((60, 55, 100, 90)):
        plant(tmp_path, f"day{day}", hours=24 * day, highest_message_id=highest)
    assert rotate(tmp_path, days=1) == ["day0", "day2"]


def test_the_cap_takes_old_lean_ones_first_and_never_the_newest(tmp_path):
    for age in range(3):
        plant(tmp_path, f"day{age}", hours=24 * age)
        plant(tmp_path, f"lean{age}", hours=age)
    assert rotate(tmp_path, lean=9, cap=500) == ["day0", "day1", "day2", "lean0", "lean1"]
    assert rotate(tmp_path, lean=9, cap=300) == ["day0", "day1", "lean0"]
    assert rotate(tmp_path, lean=9, cap=1) == ["day0", "lean0"]


class Link:
    """A host's snapshots, and a workstation that pulls them."""

    def __init__(self, store, tmp_path):
        self.store, self.there, self.here = store_at(store), store.parent / "snapshots", tmp_path / "pulled"
        self.offsets, self.breaks_at = [], None

    def plant(self, name, **options):
        return plant(self.there, name, store=self.store.path, **options)

    def read(self, name, offset):
        if offset == self.breaks_at:
            raise ConnectionError
        self.offsets.append(offset)
        return transfer.read_piece(self.store, str(self.there), name, offset)

    def pull(self, days=30, dry_run=False):
        self.offsets = []
        return transfer.pull(
            transfer.offer(self.store, str(self.there)), str(self.here), days, self.read, dry_run=dry_run
        )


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
    (offered,) = transfer.offer(link.store, str(link.there))
    arguments = (str(link.here), 1, lambda *_: base64.b64encode(b"x"))
    with pytest.raises(StatedbError, match="no snapshot of ours"):
        transfer.pull([{**offered, "sha256": "/../../x"}], *arguments, dry_run=False)
    assert transfer.pull([{**offered, "snapshot": "../../up.gz"}], *arguments, dry_run=False)["pulled"] == [
        str(link.here / "up.gz")
    ]
