"""Forecasts when the disk of a store, or that of its backups, runs short. It goes by the sizes in the snapshots."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..advisories import GROWTH
from ..catalog import timeline
from ..catalog.points import Points, points
from ..catalog.snapshots.formats import Sizes
from ..catalog.timeline import DAY
from ..findings import Advisory
from ..hermes.store import Store
from ..host import disk
from ..quantities import size_text
from ..text import counted

HORIZON = 14  # days

_LOOK_BACK = 21 * DAY
_SHORTEST_STEP = 12 * 3600
_FEWEST_STEPS = 3
_SNAPSHOT_NEEDS = 3  # times the store's size

Samples = Sequence[tuple[float, Sizes]]


class Rates(NamedTuple):
    """Bytes a day."""

    store: float
    home_disk: float  # this and the next leave out the store's backups, which grow until the first of them expire
    backup_disk: float


def forecast(store: Store, horizon: float = HORIZON) -> list[Advisory] | None:
    """Returns None if the history is too short to tell, or cannot be read."""
    try:
        present = points(store, trusting=True)
        with store.account.acting():
            return _forecast(store, present, horizon)
    except OSError:
        return None


def _forecast(store: Store, present: Points, horizon: float) -> list[Advisory] | None:
    folder, backups = os.path.dirname(store.path), disk.nearest(store.snapshots)
    is_one_disk = os.stat(folder).st_dev == os.stat(backups).st_dev
    samples = [(each.at, each.snapshot["sizes"]) for each in present.all if each.snapshot and "sizes" in each.snapshot]
    daily, size = rates(samples, is_one_disk), disk.file_size(store.path)
    if not (daily and size):
        return None
    # The backups keep in proportion to the store.
    of_backups = daily.store * sum(each.size for each in present.backups) / size
    of_home = max(daily.store, daily.home_disk) + (of_backups if is_one_disk else 0)
    copies = disk.recovery_needs(store.path, store.wanted.work_dir)[folder] / disk.database_size(store.path)
    disks = [(folder, of_home, copies, "a recovery")]
    disks += [] if is_one_disk else [(backups, daily.backup_disk + of_backups, _SNAPSHOT_NEEDS, "a snapshot")]
    found = []
    for place, loss, needs, purpose in (each for each in disks if each[1] > 0):
        free = disk.free_bytes(place) - disk.reserve()
        short, full = (free - needs * size) / (loss + needs * daily.store), free / loss
        if short > horizon:
            continue
        share = f", and the store grows by {size_text(int(daily.store))} a day" if daily.store else ""
        ends = [f"have too little room for {purpose} {_within(short)}"] * (short > 0 or full > horizon)
        ends += [f"be full {_within(full)}"] * (full <= horizon)
        remedy = "Enlarge the disk or free some space"
        remedy += ", archive old conversations with `statedb archive`" if daily.store else ""
        remedy += ", or keep the backups on another disk" if is_one_disk or place == backups else ""
        trend = f"the disk of {place} loses {size_text(int(loss))} a day{share}"
        found.append(Advisory(check=GROWTH, message=f"{trend}. At that rate it will {', and '.join(ends)}. {remedy}"))
    return found


def rates(samples: Samples, is_one_disk: bool) -> Rates | None:
    """Each rate is the median of the steps between samples, so one import, VACUUM, pause or jump of the clock does not
    move it. `samples` are in the order in which they were taken."""
    steps = list(_steps(samples))
    if len(steps) < _FEWEST_STEPS:
        return None

    def used(sizes: Sizes) -> tuple[int, int, int]:
        ours = sizes["backups"]
        return sizes["store"], -sizes["free"] - (ours if is_one_disk else 0), -sizes["free_for_backups"] - ours

    each_step = [[(new - old) / days for old, new in zip(used(first), used(last))] for days, first, last in steps]
    return Rates(*(max(0, sorted(column)[(len(column) - 1) // 2]) for column in zip(*each_step)))


def _steps(samples: Samples) -> Iterator[tuple[float, Sizes, Sizes]]:
    since, last = time.time() - _LOOK_BACK, None
    for at, (_, sizes) in zip(timeline.trusted([at for at, _ in samples]), samples):
        if at is None or at < since or (last and at - last[0] < _SHORTEST_STEP):
            continue
        if last:
            yield (at - last[0]) / DAY, last[1], sizes
        last = at, sizes


def _within(days: float) -> str:
    return f"in about {counted(round(days), 'days')}" if days >= 1 else "within a day"
