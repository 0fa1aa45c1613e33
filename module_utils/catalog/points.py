"""Which points are there, in which order were they taken, and does each still match its checksums?

A backup is a snapshot or a chain of increments, and a point is one state of the store that it can give back.
"""

from __future__ import annotations

import hashlib
import heapq
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter

from ..errors import explain
from ..hermes.store import Store
from . import known, timeline
from .increments import chains, parts
from .increments.chains import Chain, Gap, Links
from .increments.formats import IncrementHeader
from .increments.parts import ChainFile
from .past import doubts
from .past.formats import Doubt, Known, Landmarks, Setback
from .snapshots import manifests
from .snapshots.formats import Manifest, Position
from .sources import INCREMENTS

Rights = Callable[[], AbstractContextManager[object]]

# The increment job compares every checksum each hour.
_TRUST = 2 * 3600


@dataclass(eq=False)
class Backup:
    """A snapshot, or a chain with the snapshot that it begins at. Its files are read only when that is needed."""

    manifest: Manifest | None
    chain: Chain | None = None
    base: Backup | None = None  # the snapshot of a chain
    verified_at: float = 0  # a file that has not changed since is taken to match its checksum
    acting: Rights = nullcontext

    @property
    def path(self) -> str:
        if self.chain:
            return self.chain.folder
        assert self.manifest
        return self.manifest["snapshot"]

    @property
    def source(self) -> str:
        """The name that stands for all the rows that it can give."""
        return self.chain.source() if self.chain else self.path

    @property
    def size(self) -> int:
        with self.acting():
            return self.chain.size if self.chain else self.manifest["size"] if self.manifest else 0

    @cached_property
    def known(self) -> Known:
        if self.chain:
            with self.acting():
                return known.of_chain(self.chain)
        assert self.manifest
        return known.of_snapshot(self.manifest)

    @cached_property
    def is_intact(self) -> bool:
        """Of a chain, whether it has no gap."""
        if self.chain or not self.manifest:
            return not self.links.gaps
        with self.acting():
            return chains.is_unchanged_since(self.verified_at, self.path) or manifests.is_intact(self.manifest)

    @cached_property
    def links(self) -> Links:
        assert self.chain
        # A job must not wait for the increment job. At worst it sees a gap that is gone a moment later.
        with self.acting(), nullcontext() if self.verified_at else chains.reading(self.chain.snapshots):
            return self.chain.links(self.verified_at, lambda _: bool(self.base and self.base.is_intact))

    @property
    def has_search(self) -> bool:
        return bool(self.manifest and self.manifest["kind"] == manifests.FULL and self.manifest.get("search") != "none")

    @property
    def sent_as(self) -> str:
        """Its folder's name off the host. Two chains can begin at one snapshot, and each counts from 1."""
        began = self.chain.head["started_at"] if self.chain and self.chain.head else 0
        facts = f"{self.manifest['store']} {self.manifest['sha256']} {began}" if self.manifest else ""
        return hashlib.sha256(facts.encode()).hexdigest()[:16]

    @property
    def setbacks(self) -> list[Setback]:
        folder = self.path if self.chain else os.path.dirname(self.path)
        return [{**each, "copy": os.path.join(folder, each["copy"])} for each in self.known["setbacks"]]


@dataclass(frozen=True, eq=False)
class Point:
    """An increment's point also stands for those before it in the same file, until it is `unfolded`."""

    backup: Backup
    at: float  # what the clock said
    number: int = 0
    part: ChainFile | None = None
    is_last: bool = True  # of its backup
    stands_for: int = 1

    @property
    def chain(self) -> Chain | None:
        return self.backup.chain

    @property
    def snapshot(self) -> Manifest | None:
        """Its manifest, if the point is a snapshot."""
        return None if self.chain else self.backup.manifest

    @property
    def kind(self) -> str:
        return self.snapshot["kind"] if self.snapshot else INCREMENTS

    @property
    def source(self) -> str:
        """The name by which it is unpacked."""
        return self.chain.source(self.number) if self.chain else self.backup.path

    @property
    def position(self) -> Position | None:
        """Its place in the sequence. What 0.1.0 and 0.2.0 wrote has none."""
        if self.chain:
            return (self.chain.number, self.number, 0) if self.chain.is_in_sequence else None
        stored = self.snapshot and self.snapshot.get("position")
        return (stored[0], stored[1], stored[2]) if stored else None

    @property
    def until(self) -> float:
        """The last time at which the store is known to have had just these rows."""
        head = self.chain.head if self.chain and self.is_last else None
        return max(self.at, head["certain_until"]) if head and head["last"] == self.number else self.at

    @property
    def is_good(self) -> bool:
        """False for a snapshot of a store that was wiped, or whose newest rows were in a deleted file."""
        return not (self.snapshot and self.snapshot.get("suspect"))

    @property
    def gap(self) -> Gap | None:
        """Why it cannot be restored, if it cannot."""
        if self.chain:
            return next((each for each in self.backup.links.gaps if each.first <= self.number), None)
        return None if self.backup.is_intact else Gap(0, self.at, self.at, f"{self.source} does not match its checksum")

    @property
    def landmarks(self) -> Landmarks | None:
        head = self.chain.head if self.chain and self.is_last else None
        return manifests.landmarks(self.snapshot) if self.snapshot else head["landmarks"] if head else None

    @cached_property
    def header(self) -> IncrementHeader | None:
        """Ask this only of a point that has no gap."""
        return next((each for each in self._headers() if each["number"] == self.number), None)

    @property
    def counts(self) -> dict[str, int]:
        return self.snapshot["counts"] if self.snapshot else self.header["counts"] if self.header else {}

    @property
    def has_edits(self) -> bool:
        """Ask this only of an increment that has its own file, and no gap."""
        with self.backup.acting():
            return bool(self.part and any(islice(self.part.lines(), 1, 2)))

    @property
    def doubts(self) -> list[Doubt]:
        return doubts.at(self.backup.known["doubts"], self.number) + (
            parts.doubts_of(self.header) if self.header else []
        )

    @property
    def state(self) -> str:
        if self.doubts or not self.is_good:
            return doubts.IN_DOUBT
        return doubts.SOUND if self.number <= self.backup.known["passed"] else doubts.UNCHECKED

    def unfolded(self) -> list[Point]:
        if self.stands_for == 1 or self.gap:
            return [self]
        earlier = [(each["taken_at"], each["number"]) for each in self._headers()][:-1]
        return [
            *(Point(self.backup, at, number, self.part, False) for at, number in earlier),
            replace(self, stands_for=1),
        ]

    def _headers(self) -> list[IncrementHeader]:
        if not (self.chain and self.part):
            return []
        with self.backup.acting(), chains.reading(self.chain.snapshots):
            # The job may have folded the file since it was listed.
            wanted = range(self.part.first, self.part.last + 1)
            found = next(
                (each for each in parts.in_folder(self.chain.folder) if each.first <= wanted[0] <= each.last), None
            )
            return [each for each, _ in found.increments() if each["number"] in wanted] if found else []


@dataclass
class Points:
    all: list[Point]  # in the order in which they were taken
    backups: list[Backup]  # also the chains that have no increment yet
    unread: list[str]  # what could not be listed
    hides_chains: bool = False

    @property
    def good(self) -> list[Point]:
        return [each for each in self.all if each.is_good]

    @property
    def manifests(self) -> list[Manifest]:
        return [each.snapshot for each in self.all if each.snapshot]

    @property
    def chains(self) -> list[Backup]:
        """The one that is being extended comes last."""
        found = [(each, each.chain) for each in self.backups if each.chain]
        found.sort(key=lambda pair: (pair[1].is_in_sequence or pair[1].is_too_new, pair[1].number))
        return [each for each, _ in found]

    def snapshots(self, kind: str | None = None) -> list[Point]:
        return [each for each in self.all if each.snapshot and kind in (None, each.kind)]

    def newest(self, kind: str | None = None) -> Point | None:
        """Returns the last good point that can be restored."""
        return newest(each for each in self.all if kind in (None, each.kind))

    def newest_time(self, kind: str | None = None) -> float | None:
        """Returns the last time whose rows can be restored. A time from a wrong clock does not count."""
        last = self.newest(kind)
        if not last:
            return None
        times = [*(each.at for each in self.all[: self.all.index(last) + 1]), last.until]
        return timeline.at_least(times)[-1]

    def next_position(self) -> Position:
        """Returns the place for a new snapshot."""
        chain, increment, snapshot = max(filter(None, (each.position for each in self.all)), default=(0, 0, 0))
        return chain, increment, snapshot + 1

    def next_chain(self) -> int:
        return max([self.next_position()[0], *(each.chain.number for each in self.backups if each.chain)]) + 1


def points(store: Store, *, trusting: bool = False) -> Points:
    """Lists the store's backups on the host. `trusting` skips the checksums that the job has compared just now."""
    with store.account.acting():
        return in_folders(store.snapshot_folders, store.path, store.account.acting, trusting=trusting)


def missing(store: Store) -> list[tuple[float, str]]:
    """Returns the time of each snapshot of which only the manifest is left, with a sentence about it."""
    with store.account.acting():
        found = [each for folder in store.snapshot_folders for each in manifests.without_a_snapshot(folder, store.path)]
        found = [each for each in found if not manifests.is_unpublished(each)]
    return [(manifests.taken_at(each), f"the snapshot {each['snapshot']} is missing") for each in found]


def in_folders(
    folders: Sequence[str], store: str | None, acting: Rights = nullcontext, *, trusting: bool = False
) -> Points:
    """With `store` None, the backups of any store count."""
    found, runs = Points([], [], []), list[list[Point]]()
    for folder in folders:
        present, errors = manifests.in_folder(folder, store)
        found.unread += map(str, errors)
        snapshots = {each["snapshot"]: Backup(each, acting=acting) for each in present}
        found.backups += snapshots.values()
        increments = []
        try:
            for chain in chains.of(store, folder):
                base, verified_at = snapshots.get(chain.snapshot), chain.head["verified_at"] if chain.head else 0
                backup = Backup(chain.manifest, chain, base, acting=acting)
                if base and trusting and abs(time.time() - verified_at) < _TRUST:
                    backup.verified_at = base.verified_at = verified_at
                found.backups.append(backup)
                increments += _of_chain(backup, chain)
        except OSError as error:
            found.unread.append(f"The increments in {folder} cannot be listed: {explain(error)}")
            found.hides_chains = True
        runs.append([*map(of_snapshot, snapshots.values()), *increments])
    found.all = _in_order(runs)
    return found


def newest(among: Iterable[Point]) -> Point | None:
    return next((each for each in reversed(list(among)) if each.is_good and not each.gap), None)


def of_snapshot(backup: Backup) -> Point:
    assert backup.manifest
    return Point(backup, manifests.taken_at(backup.manifest))


def _in_order(folders: list[list[Point]]) -> list[Point]:
    """Within a folder, the points go by their positions. Those of different folders, and those that have no position,
    may have been written without knowledge of each other, so only their times can interleave them."""
    snapshots = [each for folder in folders for each in folder if each.snapshot]
    runs = [[each for each in folder if each.chain and not each.position] for folder in folders]
    for folder in reversed(folders):
        runs.append(sorted((each for each in folder if each.position), key=lambda each: (each.position, each.at)))
    dated = [list(zip(timeline.at_least([each.at for each in run]), run)) for run in runs]
    began = {each.backup.base: at for run in dated for at, each in reversed(run) if each.chain}

    def time_of(snapshot: Point) -> float:
        """Whatever the clock said, it is earlier than its increments, and than the present."""
        is_ahead = snapshot.at > time.time() + timeline.SLACK
        return min(snapshot.at, began.get(snapshot.backup, 0 if is_ahead else snapshot.at))

    earlier = sorted(((time_of(each), each) for each in snapshots if not each.position), key=itemgetter(0))
    return [each for _, each in heapq.merge(earlier, *dated, key=itemgetter(0))]


def _of_chain(backup: Backup, chain: Chain) -> list[Point]:
    found: list[Point] = []
    for part in parts.in_folder(chain.folder):
        if not found or part.first > found[-1].number:  # otherwise a fold was interrupted
            found.append(Point(backup, part.taken_at, part.last, part, False, part.last - part.first + 1))
    if chain.head and chain.head["last"] > (found[-1].number if found else 0):
        found.append(Point(backup, chain.head["swept_at"], chain.head["last"]))  # its file is missing
    return [*found[:-1], *(replace(each, is_last=True) for each in found[-1:])]
