"""Decides which snapshots to delete. It runs only after a good snapshot has been published."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from ...catalog.snapshots import manifests
from ...catalog.snapshots.formats import Manifest
from ...catalog.snapshots.manifests import FULL, LEAN
from ...hermes.tables import MESSAGES
from ...host import files
from ...host.records import BadRecord


class Policy(NamedTuple):
    days: int  # keep all full snapshots from this many of the latest days that have a good one
    lean: int  # keep this many of the latest good lean snapshots
    max_bytes: int | None = None
    increments: int = 7 * 86400  # keep the increments of so many seconds


def rotate(folder: str, store: str | None, policy: Policy, needed: Container[str] = ()) -> list[str]:
    """Delete the expired snapshots, except those that are `needed`, and return their paths."""
    going = expired(manifests.read_all(folder, store), policy, needed)
    removed = [each["snapshot"] for each in going if remove(each)]
    _sweep(folder)
    return removed


def remove(manifest: Manifest) -> bool:
    """Returns False if the file does not match its checksum, and so may not be ours."""
    if not manifests.is_intact(manifest):
        return False
    files.remove(manifest["snapshot"])
    files.remove(manifest["snapshot"] + manifests.SUFFIX)
    return True


def expired(present: list[Manifest], policy: Policy, needed: Container[str] = ()) -> list[Manifest]:
    """Returns the snapshots that the policy lets go. `present` is oldest first."""
    anchors = list(filter(None, (manifests.newest(present, kind) for kind in (FULL, LEAN))))
    if not anchors:
        return []
    good = list(filter(manifests.is_good, present))
    # If the store has gone back, the snapshot with the highest id holds messages that no later one has.
    kept = [*anchors, max(reversed(good), key=manifests.highest_id), before_collapse(present)]
    kept += manifests.kept_for_setbacks(present)
    kept += [each for each in present if each.get("pinned") or each["snapshot"] in needed]
    going: list[Manifest] = []
    older: list[Manifest] = []
    for anchor in reversed(anchors):
        kind, until = anchor["kind"], manifests.taken_at(anchor)
        mine = [each for each in present if each["kind"] == kind and manifests.taken_at(each) <= until]
        aged = beyond(mine, policy)
        going += [each for each in aged if each not in kept]
        older += [each for each in mine if each not in aged and each not in kept]
    size = total_size(present) - total_size(going)
    for manifest in older:
        if policy.max_bytes is None or size <= policy.max_bytes:
            break
        going.append(manifest)
        size -= manifest["size"]
    return going


def before_collapse(present: list[Manifest]) -> Manifest | None:
    """Returns the last snapshot with over ten times the newest one's messages, in case a deletion was a mistake."""
    good = [(each["counts"].get(MESSAGES, 0), each) for each in present if manifests.is_good(each)]
    return next((each for count, each in reversed(good) if count > 10 * max(good[-1][0], 1)), None)


def beyond(one_kind: list[Manifest], policy: Policy) -> list[Manifest]:
    """Returns the snapshots past the policy's count. Only periods with a good one count, so a pause expires none."""

    def period(manifest: Manifest) -> float:
        return manifests.taken_at(manifest) // 86400 if manifest["kind"] == FULL else manifests.taken_at(manifest)

    periods = sorted({period(each) for each in one_kind if manifests.is_good(each)})
    count = policy.days if one_kind and one_kind[0]["kind"] == FULL else policy.lean
    return [each for each in one_kind if len(periods) >= count and period(each) < periods[-count]]


def total_size(among: list[Manifest]) -> int:
    return sum(each["size"] for each in among)


def _sweep(folder: str) -> None:
    """Remove manifests without a snapshot, left by a crash or by someone who deleted the snapshot."""
    for path in glob.glob(os.path.join(glob.escape(folder), "*" + manifests.SUFFIX)):
        alone = not os.path.lexists(path.removesuffix(manifests.SUFFIX))
        with suppress(BadRecord):  # an unreadable manifest may not be ours
            if alone and manifests.read(path) and time.time() - os.path.getmtime(path) > 3600:
                files.remove(path)
