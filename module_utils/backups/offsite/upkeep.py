"""Removes old copies off the host. A host does that once a day. If it may not, it notes that maintenance is due."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from ... import dates, progress
from ...catalog import timeline
from ...catalog.offsite import place, series
from ...catalog.offsite.formats import FORMAT, UPKEEP, Upkeep
from ...catalog.offsite.tags import SentCopy
from ...hermes.store import Store
from ...host.programs import Done
from ...host.restic_errors import Denied, Locked
from ...next_step import name_of, step, words
from ...text import counted

_HOUR = 3600
# Maintenance is meant to run once a week.
_OVERDUE = 8 * timeline.DAY
_ANOTHER_LOGIN = step(
    "Give a login that may, in {offsite_maintenance}.",
    otherwise=step("Remove them with restic forget --prune, from a machine whose login may."),
)
_AT_ONCE = 2000  # ids on one command line


def run(home: Store, keep: int, *, at_once: bool = False, there: place.Place | None = None) -> list[str]:
    """Returns the lines for the operator. With `at_once`, it does not wait for the next day."""
    there, last = there or place.of(home), place.read_record(home, UPKEEP, Upkeep, home.offsite)
    there.restic.cache = place.cache_of(home)
    if last and not at_once and abs(time.time() - last["at"]) < (_HOUR if last["due"] else timeline.DAY):
        return []
    present, name, now = there.copies(), place.short_path(home.folder, home.account), time.time()
    own = place.own_limits(home, there, place.usable(present, name))
    mine = {each.id for each in series.within(present, own) if each.home == name}
    going = [each for each in expired(present, keep, now, trusts_the_clock=False) if each.id in mine]
    cause, lines = "The host has sent nothing for a long time, or its clock has jumped, so it has kept them.", []
    if going:
        try:
            remove(there, going, patience=0)
            mine -= {each.id for each in going}
            lines.append(f"removed {counted(len(going), 'old snapshots')} from {there}")
        except Locked:
            return []  # the next upload tries again
        except Denied:
            cause = f"The host's login may not remove them. {words([_ANOTHER_LOGIN])}"
    overdue = [each for each in expired(present, keep + _OVERDUE, now) if each.id in mine]
    since, setting = dates.text_of(overdue[0].at) if overdue else None, name_of("offsite_keep")
    note(home, f"{there} has copies that are past {setting}, from {since} on. {cause}" if since else "")
    return lines


def note(home: Store, due: str) -> None:
    assert home.offsite
    place.save_record(home, UPKEEP, Upkeep(format=FORMAT, repository=home.offsite.shown, at=time.time(), due=due))


def why_due(store: Store) -> str | None:
    """Returns why maintenance is due, if it is."""
    last = place.read_record(store, UPKEEP, Upkeep, store.offsite)
    return last["due"] or None if last else None


def remove(there: place.Place, going: Sequence[SentCopy], patience: float) -> None:
    """`patience` is how long to wait for another restic's lock."""
    forget(there, [each.id for each in going], patience)
    # Also if nothing goes: this finishes a run that was killed, and drops what interrupted uploads have left.
    progress.report("freeing their space")
    alone(there, patience, "prune", "--quiet")


def forget(there: place.Place, ids: Sequence[str], patience: float) -> None:
    for start in range(0, len(ids), _AT_ONCE):
        progress.report("removing old copies", start, len(ids))
        # The first goes alone, so that a server that refuses is asked only once.
        for some in filter(None, (ids[start : start + 1], ids[start + 1 : start + _AT_ONCE])):
            done = alone(there, patience, "forget", "--quiet", *some).errors
            # Some releases of restic exit with 0 although the server has refused a removal.
            if "unable to remove" in done:
                raise Denied(f"{there} does not let copies be removed.", _ANOTHER_LOGIN)


def alone(there: place.Place, patience: float, *words: str) -> Done:
    """These commands need the repository to themselves, and the host uploads every few minutes."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(Locked):
            return there.run(*words)
        time.sleep(2)
    return there.run(*words)


def expired(present: Sequence[SentCopy], keep: int, now: float, *, trusts_the_clock: bool = True) -> list[SentCopy]:
    """Copies go by age alone, so no number of new ones can push a good one out. Each line has its own last good one."""
    kept: list[SentCopy] = []
    for home in {each.home for each in present}:
        snapshots, copies = [each for each in present if each.home == home], place.usable(present, home)
        heads = series.heads(copies)
        for head in heads:
            line = _dated(series.line(copies, head), now)
            last_good = _last_good(line, now)
            since = last_good - keep if trusts_the_clock else _counting_back(line, last_good, keep)
            # From the first copy that is young enough, all stay. Their times do not order them.
            first = min((each.order for each in line if each.at >= since), default=head.order)
            own = [each for each in snapshots if each.source.series in head.source.limits]
            # What an interrupted upload has left is in no line, and goes by its own time.
            kept += [each for each in own if each.order >= first or (each not in copies and since <= each.at <= now)]
            kept += [each for each, _ in place.collapses(line)]
        # A series whose first upload has not ended yet.
        known = {name for each in heads for name in each.source.limits}
        kept += [each for each in snapshots if each.source.series not in known]
    needed = {each.id[:8] for each in kept} | {each.files[:8] for each in kept}
    return [each for each in present if each.id[:8] not in needed]


def _dated(line: Sequence[SentCopy], now: float) -> list[SentCopy]:
    """A copy with a wrong time is taken to be as young as it may be."""
    times = timeline.at_most([each.at for each in line], now)
    return [each._replace(at=at if each.at > now else max(at, each.at)) for each, at in zip(line, times)]


def _last_good(line: Sequence[SentCopy], now: float) -> float:
    complete = [each for each in line if each.is_complete]
    if not complete:
        return 0
    # The time counts back from the rows of the store that is furthest behind, as one that is damaged or wiped.
    # Another database holds nothing up: each new copy has its last good chain again.
    return min(now, complete[-1].at, *(span.until for span in complete[-1].session_stores.values()))


def _counting_back(line: Sequence[SentCopy], last_good: float, keep: int) -> float:
    """A long gap between two copies does not count, since a host cannot tell it from a jump of its own clock."""
    times = [each.at for each in line if each.at < last_good]
    since, left = last_good, float(keep)
    for earlier in reversed(times):
        gap = since - earlier
        if gap <= max(keep / 10, timeline.SHORT_GAP):
            if gap > left:
                break
            left -= gap
        since = earlier
    return since - left
