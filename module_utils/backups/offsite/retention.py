"""Decides which copies off the host may go, and has restic remove them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from ... import progress
from ...catalog.offsite import place, series
from ...catalog.offsite.place import Place
from ...catalog.offsite.tags import SentCopy
from ...host import restic
from ...next_step import step

ANOTHER_LOGIN = step(
    "Give a login that may, in {offsite_maintenance}.",
    otherwise=step("Remove them with restic forget --prune, from a machine whose login may."),
)

_AT_ONCE = 2000  # ids on one command line
_DAY = 86400
_SHORTEST_PAUSE = 3 * 3600


def remove(there: Place, going: Sequence[SentCopy], patience: float) -> None:
    """`patience` is how long to wait for another restic's lock."""
    ids = [each.id for each in going]
    for start in range(0, len(ids), _AT_ONCE):
        progress.report("removing old copies", start, len(ids))
        # The first goes alone, so that a server that refuses is asked only once.
        for some in filter(None, (ids[start : start + 1], ids[start + 1 : start + _AT_ONCE])):
            done = _alone(there, patience, "forget", *some)
            # Some releases of restic exit with 0 although the server has refused a removal.
            if "unable to remove" in done:
                raise restic.Denied(f"{there} does not let copies be removed.", ANOTHER_LOGIN)
    # Also if nothing goes: this finishes a run that was killed, and drops what interrupted uploads have left.
    progress.report("freeing their space")
    _alone(there, patience, "prune")


def _alone(there: Place, patience: float, *words: str) -> str:
    """These commands need the repository to themselves, and the host uploads every few minutes. Returns the errors."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(restic.Locked):
            return there.run(*words, "--quiet").errors
        time.sleep(2)
    return there.run(*words, "--quiet").errors


def expired(present: Sequence[SentCopy], keep: int, now: float, *, trusts_the_clock: bool = True) -> list[SentCopy]:
    """Copies go by age alone, so no number of new ones can push a good one out. Each line has its own last good one."""
    kept: list[SentCopy] = []
    for home in {each.home for each in present}:
        snapshots, copies = [each for each in present if each.home == home], place.usable(present, home)
        heads = series.heads(copies)
        for head in heads:
            line = series.line(copies, head)
            last_good = _last_good(line, now)
            since = last_good - keep if trusts_the_clock else _counting_back(line, last_good, keep)
            kept += [each for each in snapshots if each.source.series in head.source.limits and each.at >= since]
            kept += [each for each, _ in place.collapses(line)]
        # A series whose first upload has not ended yet.
        known = {name for each in heads for name in each.source.limits}
        kept += [each for each in snapshots if each.source.series not in known]
    needed = {each.id[:8] for each in kept} | {each.files[:8] for each in kept}
    return [each for each in present if each.id[:8] not in needed]


def _last_good(line: Sequence[SentCopy], now: float) -> float:
    # A copy with a time in the future would otherwise count as the last one for ever.
    complete = [each for each in line if each.at <= now + _DAY and each.is_complete]
    if not complete:
        return 0
    # The time counts back from the rows of the store that is furthest behind, as one that is damaged or wiped.
    return min(now, complete[-1].at, *(span.until for span in complete[-1].stores.values()))


def _counting_back(line: Sequence[SentCopy], last_good: float, keep: int) -> float:
    """A long gap between two copies does not count, since a host cannot tell it from a jump of its own clock."""
    times = [each.at for each in line if each.at < last_good]
    since, left = last_good, float(keep)
    for earlier in reversed(times):
        gap = since - earlier
        if gap <= max(keep / 10, _SHORTEST_PAUSE):
            if gap > left:
                break
            left -= gap
        since = earlier
    return since - left
