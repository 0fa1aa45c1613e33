"""Reads the times on points that are in the order in which they were taken.

A time is only a label, and the clock that wrote it may have been wrong. The order shows where it was.
"""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from .. import dates

# Two jobs that start together can finish in either order, so their times may cross by this much.
SLACK = 60
DAY = 86400
# A longer step between two times is a pause, or a clock that has jumped. Nothing on the host can tell which.
LONG_GAP = 2 * DAY
SHORT_GAP = 3 * 3600  # the same, among copies that are taken every few minutes
_FEW = 5


class Nearest(NamedTuple):
    before: int | None  # the last point from that time or before
    after: int | None  # the first point that is known to be later
    rival: int | None  # a point with a wrong time, which may be the one that is meant


def trusted(times: Sequence[float], now: float | None = None) -> list[float | None]:
    """Returns None for each time that is in the future, or outside the longest run of times that never goes back. Of
    two such runs the earlier wins, so that a doubt errs toward the past."""
    latest = (now or time.time()) + SLACK
    level: list[float] = []
    for at in times:
        level.append(level[-1] if level and 0 < level[-1] - at <= SLACK else at)
    starts: list[float] = []  # for each length, the latest time at which a run of that length can begin, negated
    lengths = [0] * len(level)
    for index, at in reversed(list(enumerate(level))):
        if at <= latest:
            length = bisect_right(starts, -at)
            starts[length : length + 1], lengths[index] = [-at], length + 1
    found: list[float | None] = []
    wanted = len(starts)
    for at, length in zip(level, lengths):
        found.append(at if wanted and length == wanted else None)
        wanted -= found[-1] is not None
    return found


def at_least(times: Sequence[float]) -> list[float]:
    """Gives a point with a wrong time that of the point before it, so that it never seems fresher than it is."""
    return _filled(trusted(times))


def at_most(times: Sequence[float], now: float | None = None) -> list[float]:
    """Gives a point with a wrong time that of the point after it, so that it never seems older than it is."""
    return _filled(trusted(times, now)[::-1])[::-1]


def for_expiry(times: Sequence[float], gap: float = LONG_GAP) -> list[float]:
    """Like `at_most`, but the last gap counts only once a day has passed since, so that one wrong run ages nothing."""
    found = at_most(times)
    jump = next((index for index in reversed(range(1, len(found))) if found[index] - found[index - 1] > gap), None)
    if jump and found[-1] - found[jump] < DAY:
        found[jump:] = [found[jump - 1] + (at - found[jump]) for at in found[jump:]]
    return found


def nearest(times: Sequence[float], until: float) -> Nearest:
    known = [(index, at) for index, at in enumerate(trusted(times)) if at is not None]
    before, reached = next((each for each in reversed(known) if each[1] <= until), (None, float("-inf")))
    after = next((index for index, at in known if at > until), None)
    between = range(0 if before is None else before + 1, len(times) if after is None else after)
    wrong = sorted(set(range(len(times))) - {index for index, _ in known}, reverse=True)
    rivals = [each for each in wrong if each in between or reached < times[each] <= until]
    # So few points do not prove that it was the one before them whose clock was ahead.
    outvoted = range(between.start - 1 - _FEW, between.start)
    rivals += [each for each in wrong if each in outvoted and until < times[each] <= time.time()]
    return Nearest(before, after, next(iter(rivals), None))


def held_until(at: float, last_look: float, changed_at: float) -> float:
    """Returns up to when a point's rows are known to have held, given the last look before the next one."""
    return last_look if at <= last_look <= changed_at else at


def on_a_wrong_clock(name: str, at: float) -> str:
    return (
        f"The host's clock was wrong for a while, so another copy may be nearer to that time: {name}, which is dated "
        f"{dates.text_of(at)}."
    )


def on_a_pause(since: float, until: float) -> list[str]:
    """The jobs look every minute, so a restore to a time is that near to it unless they did not."""
    pause = f"No backup has the time from {dates.text_of(since)} until then, so it lacks what Hermes wrote in between."
    return [pause] if min(until, time.time()) - since > 3 * SLACK else []


def _filled(known: list[float | None]) -> list[float]:
    found = [next((at for at in known if at is not None), time.time())]
    for at in known:
        found.append(found[-1] if at is None else at)
    return found[1:]
