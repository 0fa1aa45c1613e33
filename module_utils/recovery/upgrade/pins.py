"""The pinned point of a whole home: a labelled snapshot of each database, and of each profile's files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from ... import progress
from ...backups import profile
from ...backups.files import take as own_files
from ...backups.snapshots import take as snapshots
from ...catalog import labels, members
from ...catalog.files import states
from ...catalog.files.states import FilesState
from ...catalog.points import points
from ...errors import StatedbError
from ...hermes.store import Store
from ...next_step import step
from ..files.planning import scratch_for

_OURS = re.compile(r"before-upgrade-\d{8}-\d{6}-\w+")


def label_for(incident: str) -> str:
    return f"before-upgrade-{incident}"


def pin(databases: Sequence[Store], label: str) -> None:
    for each in databases:
        progress.report(f"pinning {each.name}")
        if doubt := snapshots.snapshot(each, label=label).get("suspect"):
            raise StatedbError(f"{each.path} cannot be pinned: {doubt}.", step("Run {recover}."), code="recover_first")


def pin_files(profiles: Sequence[Store], label: str) -> list[str]:
    """A second call gives the label to the files as they are then. Returns those that no backup can hold."""
    left_out = []
    for main in filter(members.has_had_files, profiles):
        left_out += [os.path.join(main.folder, each) for each in own_files.increment(main)["left_out"]]
        snapshots.snapshot(main.files, label=label)
    return left_out


def has(store: Store, label: str) -> bool:
    return bool(labels.named(points(store, trusting=True).manifests, label))


@contextmanager
def files_at(main: Store, label: str) -> Iterator[FilesState | None]:
    if not has(main.files, label):
        yield None
        return
    with scratch_for(main.files) as scratch:
        yield states.state_at(main, label, scratch)


def keep_only(profiles: Sequence[Store], needed: Collection[str]) -> None:
    """Leaves the pins of all other upgrades to rotation. One that stays pinned costs only room."""
    for main in profiles:
        with suppress(StatedbError, OSError):
            for store in (main, main.files, *members.databases(main, search=False)):
                pinned = {
                    each.get("label", "") for each in points(store, trusting=True).manifests if each.get("pinned")
                }
                for label in filter(_OURS.fullmatch, pinned - set(needed)):
                    profile.unpin(store, label)
