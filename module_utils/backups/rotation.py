"""Removes old increments and old snapshots together, since a chain needs its snapshot and both count toward the cap."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack

from ..catalog.increments import chains
from ..catalog.increments.chains import Chain
from ..catalog.snapshots import manifests
from ..catalog.snapshots.formats import Manifest
from ..host import disk, files, locks
from .snapshots import retention
from .snapshots.retention import Policy

_PATIENCE = 60


def rotate(folder: str, store: str, policy: Policy, *, snapshots_too: bool = True) -> None:
    root = os.path.join(folder, chains.FOLDER)
    with ExitStack() as stack:
        if files.is_folder(root) and not stack.enter_context(locks.on_folder(root, _PATIENCE)):
            return  # a restore is reading them, and the next rotation will do
        present, ours = manifests.read_all(folder, store), chains.of(store, folder)
        kept = _kept(ours, present, policy, snapshots_too)
        needed = {each.snapshot for each in kept}
        for chain in (each for each in ours if each not in kept):
            # Where no job takes snapshots, nothing else would remove the one that was taken for this chain.
            own = chain.manifest if chain.head and chain.head["owns_snapshot"] else None
            _remove(chain)
            if own and own in retention.expired(present, policy._replace(lean=1), needed):
                retention.remove(own)
        if snapshots_too:
            retention.rotate(folder, store, _beside(kept, policy), needed)


def total_size(folder: str, store: str) -> int:
    return retention.total_size(manifests.read_all(folder, store)) + sum(each.size for each in chains.of(store, folder))


def _kept(ours: list[Chain], present: list[Manifest], policy: Policy, snapshots_too: bool) -> list[Chain]:
    """A chain goes only if a later good snapshot stands in for it. For the cap, it goes after the spare snapshots."""
    newest = manifests.newest(present)
    last = manifests.taken_at(newest) if newest else 0

    def is_replaced(chain: Chain) -> bool:
        # The next chain's snapshot can be a little older than this chain's end, but its increments are not.
        has_heir = any(each.number > chain.number and each.head and each.head["certain_until"] for each in ours)
        is_special = chain.is_too_new or (chain.head and chain.head["went_back"])
        return bool(newest) and not is_special and (has_heir or chain.ends_at < last)

    def size(among: list[Chain]) -> int:
        needed = {each.snapshot for each in among}
        going = retention.expired(present, _beside(among, policy), needed) if snapshots_too else []
        return retention.total_size(present) - retention.total_size(going) + sum(each.size for each in among)

    kept = [each for each in ours if not (is_replaced(each) and time.time() - each.ends_at > policy.increments)]
    for chain in list(filter(is_replaced, kept[:-1])):
        if policy.max_bytes is None or size(kept) <= policy.max_bytes:
            break
        kept.remove(chain)
    return kept


def _beside(kept: list[Chain], policy: Policy) -> Policy:
    """Returns the policy for the snapshots, whose cap is what the increments leave."""
    if policy.max_bytes is None:
        return policy
    return policy._replace(max_bytes=max(0, policy.max_bytes - sum(each.size for each in kept)))


def _remove(chain: Chain) -> None:
    """The folder loses its name first, so that a crash leaves no chain that seems to lack increments."""
    with disk.scratch(os.path.dirname(chain.folder)) as scratch:
        os.rename(chain.folder, os.path.join(scratch, "expired"))
