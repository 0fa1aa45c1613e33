"""Decides which backups on the host or the workstation go, and removes them. Their order is that of the catalog, and
only days that have a good backup count, so that neither a pause nor a wrong clock expires any."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..catalog import checks, history, known, timeline
from ..catalog.increments import chains
from ..catalog.points import Backup, Points, newest, points
from ..catalog.snapshots import manifests
from ..catalog.snapshots.manifests import FULL, LEAN
from ..catalog.timeline import DAY
from ..errors import Busy
from ..hermes.store import Store
from ..hermes.tables import MESSAGES
from ..host import disk, files

_PATIENCE = 60


class Policy(NamedTuple):
    days: int  # keep all full snapshots from this many of the latest days that have a good one
    max_bytes: int | None = None
    increments: int = 7 * DAY  # keep the increments and lean snapshots of so many seconds


def rotate(store: Store, policy: Policy, *, snapshots_too: bool = True) -> list[str]:
    """Without `snapshots_too`, only a snapshot that was taken for a chain goes with it. Returns what was removed."""
    if store.is_files:  # it has no daily snapshots, and must reach as far back as those of the databases
        policy = policy._replace(increments=max(policy.increments, policy.days * DAY))
    with ExitStack() as stack, suppress(Busy):  # a restore is reading them, and the next rotation will do
        for folder in store.snapshot_folders:
            with store.account.acting():
                has_chains = files.is_folder(os.path.join(folder, chains.FOLDER))
            if has_chains:
                stack.enter_context(chains.writing(store, folder, _PATIENCE))
        present = points(store, trusting=not snapshots_too)
        with store.account.acting():
            removed = remove(expired(present, policy, snapshots_too=snapshots_too))
            for folder in store.snapshot_folders if snapshots_too else ():
                sweep(folder)
        return removed
    return []


def expired(present: Points, policy: Policy, *, snapshots_too: bool = True) -> list[Backup]:
    """Returns the chains first. Nothing goes that is later than the last snapshot that can be restored."""
    anchor = newest(present.snapshots())
    if not anchor or present.hides_chains or checks.is_contradicted(present):
        return []
    needed, aged = _needed(present), _aged(present, policy)
    ends = {each.backup: index for index, each in enumerate(present.all)}
    all_chains = present.chains
    # A chain whose beginning was interrupted has no point.
    going = [
        each for each in all_chains[:-1] if each not in ends and each not in needed and each.chain and each.chain.store
    ]
    last = present.all.index(present.newest() or anchor)
    replaced = [each.backup for each in present.all[:last] if each.chain and each.is_last and each.backup not in needed]
    going += [each for each in replaced if each in aged]
    owned = {each.base for each in all_chains if each.chain and each.chain.head and each.chain.head["owns_snapshot"]}
    older = [each for each in present.all[: ends[anchor.backup]] if snapshots_too or each.backup in owned]
    spare = [each.backup for kind in (LEAN, FULL) for each in older if each.kind == kind and each.backup not in needed]
    while True:
        begun_at = {each.base for each in all_chains if each not in going}
        free = [each for each in spare if each not in going and each not in begun_at]
        going += [each for each in free if each in aged]
        size = sum(each.size for each in present.backups if each not in going)
        more = [each for each in (*free, *replaced) if each not in going and each not in all_chains[-1:]]
        if policy.max_bytes is None or size <= policy.max_bytes or not more:
            return sorted(going, key=lambda each: not each.chain)
        going.append(more[0])


def remove(going: list[Backup]) -> list[str]:
    """A snapshot that does not match its checksum may not be ours, and stays."""
    removed = [each for each in going if each.chain or each.is_intact]
    for backup in removed:
        if backup.chain:
            # The folder loses its name first, so that a crash leaves no chain that seems to lack increments.
            with disk.scratch(os.path.dirname(backup.path)) as scratch:
                files.rename(backup.path, os.path.join(scratch, "expired"))
                files.sync(os.path.dirname(backup.path))
        else:
            files.remove(backup.path)
            files.remove(backup.path + manifests.SUFFIX)
    return [each.path for each in removed]


def sweep(folder: str) -> None:
    """Removes manifests without a snapshot, unless that may be about to get its name."""
    for path in (each["snapshot"] + manifests.SUFFIX for each in manifests.without_a_snapshot(folder)):
        if time.time() - os.path.getmtime(path) > 3600:
            files.remove(path)


def _needed(present: Points) -> set[Backup]:
    """Returns the backups that stay, however old they are and whatever room they take."""
    snapshots = [(each, each.snapshot) for each in present.snapshots() if each.snapshot]
    found = {each.backup for each, manifest in snapshots if manifest.get("pinned")}
    found.update(each.backup for each in [present.newest(FULL)] if each)
    found.update(checks.with_earlier_text(present))
    for backup in present.backups:
        if (backup.chain and backup.chain.is_too_new) or known.is_unread(backup.known):
            found.add(backup)
    for backup, setback in history.open_setbacks(present):
        found.update([backup], (each.backup for each, _ in snapshots if each.source == setback["copy"]))
    # These two catch a loss that is not on record, as on the workstation. An operator can accept it.
    accepted = [
        at for at, (_, each) in enumerate(snapshots) if each.get("starts_over") and not each.get("after_operation")
    ]
    good = [pair for pair in reversed(snapshots[max(accepted, default=0) :]) if pair[0].is_good]
    if good:
        found.add(max(good, key=lambda pair: manifests.highest_id(pair[1]))[0].backup)
        held = [(each.backup, each.counts.get(MESSAGES, 0) + manifest.get("archived", 0)) for each, manifest in good]
        found.update([backup for backup, count in held if count > 10 * max(held[0][1], 1)][:1])
    return found


def _aged(present: Points, policy: Policy) -> set[Backup]:
    """Returns those that are past their time, counting back from the last point."""
    times = [each.until for each in present.all]
    dated = list(zip(present.all, timeline.for_expiry(times), timeline.for_expiry(times, timeline.SHORT_GAP)))
    found, age, later, days = set(), 0.0, dated[-1][2], set[float]()
    for point, at, surely_at in reversed(dated):
        age, later = age + min(later - surely_at, timeline.LONG_GAP), surely_at
        if point.kind != FULL:
            found.update([point.backup] if point.is_last and age >= policy.increments else [])
        elif len(days) >= policy.days and at // DAY not in days:
            found.add(point.backup)
        elif point.is_good and not point.gap:
            days.add(at // DAY)
    # A run with a wrong clock can outnumber the points before it, so their own times must agree.
    recent = (each for each in present.all if 0 <= times[-1] - each.until < policy.increments)
    return found - {each.backup for each in recent if each.kind != FULL}
