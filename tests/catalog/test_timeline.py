"""Times are labels. The order of the points shows which of them are wrong."""

import time

import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import timeline
from hypothesis import given
from hypothesis import strategies as st

HOUR, DAY = 3600, 86400
START = time.time() - 100 * DAY


def hours(*values):
    return [START + value * HOUR for value in values]


@pytest.mark.parametrize(
    ("times", "until", "expected"),
    [
        pytest.param((0, 1, 3), 2, (1, 2, None), id="a right clock"),
        pytest.param((1, 2), 0, (None, 0, None), id="before the first"),
        pytest.param((0, 1, 3, -20), 2, (1, 2, None), id="behind later on"),
        pytest.param((0, 1, -20, 3), 2, (1, 3, 2), id="behind just then"),
        pytest.param((0, 9000, 2, 3), 2.5, (2, 3, None), id="ahead before"),
        pytest.param((0, 9000, 2, 3), 1.5, (0, 2, 1), id="ahead just then"),
        pytest.param((0, 3, 2, 4), 2.5, (0, 1, 2), id="either may be wrong"),
        pytest.param((0, 5, 2, 3, 6), 3.5, (3, 4, 1), id="outvoted by few"),
        pytest.param((0, 50, *range(2, 20)), 15.5, (15, 16, None), id="outvoted by many"),
        pytest.param((0, 1.005, 1, 2), 1.5, (2, 3, None), id="two jobs that crossed"),
    ],
)
def test_the_nearest_point_and_any_rival(times, until, expected):
    assert timeline.nearest(hours(*times), *hours(until)) == expected


@given(st.lists(st.integers(-3000, 6000), max_size=12))
def test_no_run_is_longer_than_the_trusted_one(values):
    times, longest = hours(*values), []
    for index, at in enumerate(times):
        before = (length for length, earlier in zip(longest, times[:index]) if earlier <= at)
        longest.append(1 + max(before, default=0) if at <= time.time() + timeline.SLACK else 0)
    trusted = [at for at in timeline.trusted(times) if at is not None]
    assert trusted == sorted(trusted) and len(trusted) == max(longest, default=0)


def test_a_wrong_time_is_bounded_by_its_neighbours():
    times = hours(0, 1, -500, 2, 9000)
    assert timeline.at_least(times) == hours(0, 1, 1, 2, 2) and timeline.at_most(times) == hours(0, 1, 2, 2, 2)


def test_a_jump_ages_nothing_until_a_day_has_followed_it():
    assert timeline.for_expiry(hours(0, 1, 720, 721)) == hours(0, 1, 1, 2)
    assert timeline.for_expiry(hours(0, 1, 720, 745)) == hours(0, 1, 720, 745)
