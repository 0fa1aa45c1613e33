"""Folds old increments into one file for each hour. Every one of them can still be restored."""

from __future__ import annotations

import os
import time
from itertools import groupby

from ...catalog.increments import parts
from ...catalog.increments.chains import Chain
from ...host import disk, files

_HOUR = 3600
_MOST_IN_A_FILE = 60


def fold(chain: Chain) -> None:
    """The new file gets its name before the old ones go, so a crash leaves both, and the next call clears up."""
    present = parts.in_folder(chain.folder)
    for folded in (each for each in present if each.first < each.last):
        within = [each for each in present if folded.first <= each.first == each.last <= folded.last]
        if within and not folded.problem():
            _remove(within)
    for run in _due([each for each in parts.in_folder(chain.folder) if each.first == each.last]):
        is_folded = any(each.first == run[0].first < each.last for each in present)
        if not is_folded and not any(each.problem() for each in run):
            with disk.scratch(os.path.dirname(chain.folder)) as scratch:
                draft = os.path.join(scratch, "folded.gz")
                parts.write(draft, (line for each in run for line in each.lines()))
                parts.publish(draft, chain.folder, run[0].first, run[-1].last, run[-1].taken_at)
            _remove(run)


def _due(singles: list[parts.ChainFile]) -> list[list[parts.ChainFile]]:
    """Returns the unbroken runs of one hour that are an hour old, or that fill a file."""
    due = []
    for (hour, _), placed in groupby(
        enumerate(singles), lambda each: (each[1].taken_at // _HOUR, each[1].first - each[0])
    ):
        run = [part for _, part in placed]
        is_old = time.time() > (hour + 2) * _HOUR
        while len(run) > _MOST_IN_A_FILE or (is_old and len(run) > 1):
            due.append(run[:_MOST_IN_A_FILE])
            run = run[_MOST_IN_A_FILE:]
    return due


def _remove(spare: list[parts.ChainFile]) -> None:
    for part in spare:
        files.remove(part.path)
