"""Growth is foreseen from the snapshots, and no single event passes for a trend."""

import itertools
import shutil
import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import growth, probe

from tests.support.growth import grow_for_days

DAY, MB = 86400, 10**6


def samples(steps, days=None, **per_day):
    """The store grows by `steps`, in MB, between snapshots that were taken `days` ago."""
    sizes = list(itertools.accumulate(steps, initial=100))
    found = []
    for index, (size, ago) in enumerate(zip(sizes, days or reversed(range(len(sizes))))):
        backups, others = (index * per_day.get(name, 0) for name in ("backups", "others"))
        free = (9000 - size - backups - others) * MB
        each = {"store": size * MB, "free": free, "backups": backups * MB, "free_for_backups": free}
        found.append((time.time() - ago * DAY, each))
    return found


@pytest.mark.parametrize(
    ("history", "of_store", "of_disk"),
    [
        pytest.param(([10] * 6,), 10, 10, id="steady"),
        pytest.param(([0] * 6,), 0, 0, id="idle"),
        pytest.param(([0, 0, 900],), 0, 0, id="an import"),
        pytest.param(([1, 1, 900, 900, 1, 1],), 1, 1, id="an import across midnight"),
        pytest.param(([10, 10, -80, 10],), 10, 10, id="a VACUUM"),
        pytest.param(([10, -10] * 3,), 0, 0, id="a VACUUM every other day"),
        pytest.param(([10] * 4, [14, 13, 2, 1, 0]), 10, 10, id="a pause"),
        pytest.param(([10] * 6, [6, 5, 400, 3, 2, 1, 0]), 10, 10, id="a clock that was behind"),
        pytest.param(([10] * 6, [6, 5, -400, 3, 2, 1, 0]), 10, 10, id="a clock that was ahead"),
    ],
)
def test_the_daily_rates(history, of_store, of_disk):
    rates = growth.rates(samples(*history), is_one_disk=True)
    assert (round(rates.store / MB), round(rates.home_disk / MB)) == (of_store, of_disk)


def test_another_program_counts_and_backups_that_will_expire_do_not():
    assert round(growth.rates(samples([0] * 4, others=7, backups=30), is_one_disk=True).home_disk / MB) == 7


@pytest.mark.parametrize("days", [[2, 1, 0], [0.3, 0.2, 0.1, 0], [43, 42, 41, 40], [-1, -2, -3, -4]])
def test_a_history_that_is_too_short_too_old_or_in_the_future_says_nothing(days):
    assert growth.rates(samples([50] * (len(days) - 1), days), is_one_disk=True) is None


def warnings(path):
    return [each["message"] for each in probe.probe(path, "quick")["advisories"] if each["check"] == "growth"]


@pytest.mark.slow
def test_on_the_disk_of_the_home(chats, small_disk):
    store = shutil.copy(chats, small_disk / "state.db")
    snapshots = grow_for_days(store, 4, MB)
    (message,) = warnings(snapshots)
    assert "the store grows by" in message and "too little room for a recovery in about" in message


@pytest.mark.slow
def test_on_the_disk_of_the_backups(chats, small_disk):
    (small_disk / "ballast").write_bytes(bytes(30 * MB))
    found = warnings(grow_for_days(chats, 4, MB, snapshot_dir=str(small_disk)))
    (message,) = (each for each in found if str(small_disk) in each)
    assert "too little room for a snapshot" in message
