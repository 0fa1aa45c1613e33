import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import retention
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.retention import Policy
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import in_folders

from tests.support.snapshots import names, plant


def rotate(folder, days=3, cap=None, hours=168):
    retention.remove(retention.expired(in_folders([str(folder)], "/state.db"), Policy(days, cap, hours * 3600)))
    return names(folder)


def test_it_counts_days_that_have_a_snapshot_and_lean_ones_apart(tmp_path):
    for day in (0, 40, 41, 42, 43):
        plant(tmp_path, f"day{day}", hours=24 * day)
    plant(tmp_path, "day41-again", hours=24 * 41)
    for hour in range(4):
        plant(tmp_path, f"lean{hour}", hours=hour)
    plant(tmp_path, "lean-of-yesterday", hours=25)
    assert rotate(tmp_path, hours=1.5) == ["day0", "day40", "day41", "day41-again", "lean0", "lean1"]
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
        plant(tmp_path, f"day{age}", hours=24 * age + 1)
        plant(tmp_path, f"lean{age}", hours=age)
    assert rotate(tmp_path, cap=500) == ["day0", "day1", "day2", "lean0", "lean1"]
    assert rotate(tmp_path, cap=300) == ["day0", "day1", "lean0"]
    assert rotate(tmp_path, cap=1) == ["day0", "lean0"]
