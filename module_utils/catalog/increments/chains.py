"""A chain is a snapshot and the increments that follow it. Each has a folder, named for its number and its snapshot."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from ...hermes.store import Store
from ...host import disk, files, locks, records
from ..snapshots import manifests
from ..snapshots.formats import Manifest
from . import parts
from .formats import FORMAT, Head
from .parts import ChainFile

FOLDER = "increments"
HEAD, KNOWN, HASHES = "chain.json", "known.json", ".hashes.db"

_NAME = re.compile(r"(\d+)-(.+)")
_SOURCE = re.compile(rf"(.*/\d+-[^/]+)/{re.escape(HEAD)}(?:!(\d+))?")
_being_written: set[str] = set()  # by this process, which must not wait for its own lock


class Gap(NamedTuple):
    """Increments that cannot be used. They were taken between these times."""

    first: int
    since: float
    until: float
    reason: str


class Links(NamedTuple):
    whole: list[ChainFile]  # those before the first gap
    gaps: list[Gap]
    beyond: list[ChainFile]  # the intact ones after it


class Chain:
    """Use it with the Hermes user's rights."""

    def __init__(self, folder: str) -> None:
        self.folder, self.snapshots = folder, os.path.dirname(os.path.dirname(folder))
        number, snapshot = os.path.basename(folder).split("-", 1)
        self.number, self.snapshot = int(number), os.path.join(self.snapshots, f"{snapshot}.gz")
        self.head: Head | None = None
        self.is_too_new = False
        try:
            self.head = records.read(self.path(HEAD), Head, FORMAT)
        except records.BadRecord as error:
            self.is_too_new = isinstance(error, records.TooNew)

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def source(self, number: int | None = None) -> str:
        """Returns a name that salvage and restore take for the store as of an increment. Without a number, it stands
        for all the rows that the chain can give, even past a gap."""
        return self.path(HEAD) + ("" if number is None else f"!{number}")

    def save(self, head: Head) -> None:
        files.write_json(self.path(HEAD), head)
        self.head = head

    @cached_property
    def manifest(self) -> Manifest | None:
        with suppress(records.BadRecord):
            found = manifests.read(self.snapshot + manifests.SUFFIX)
            return {**found, "snapshot": self.snapshot} if found else None
        return None

    @property
    def store(self) -> str | None:
        known = self.head or self.manifest
        return known["store"] if known else None

    @cached_property
    def is_in_sequence(self) -> bool:
        """Whether its number places it among the snapshots too. That of a chain of 0.2.0 does not."""
        return self.head["format"] > 1 if self.head else files.may_exist(self.path(KNOWN))

    @property
    def ends_at(self) -> float:
        """The last time at which the store was seen, whether or not the chain can still give its rows."""
        times = [part.taken_at for part in parts.in_folder(self.folder)[-1:]]
        return max([*times, self.head["certain_until"] if self.head else 0])

    @property
    def size(self) -> int:
        return sum(disk.file_size(self.path(name)) for name in files.names_in(self.folder))

    def links(self, verified_at: float = 0, is_intact: Callable[[Manifest], bool] = manifests.is_intact) -> Links:
        """Finds what is missing or spoiled. A file that has not changed since `verified_at` is not read."""
        found, reached, at = Links([], [], []), 0, manifests.taken_at(self.manifest) if self.manifest else 0.0
        problem = self._problem_at_the_start(verified_at, is_intact)
        if problem:
            found.gaps.append(Gap(0, self.head["started_at"] if self.head else at, at, problem))
        spoiled: dict[int, tuple[ChainFile, str]] = {}

        def note_gap(last: int, until: float) -> None:
            part, reason = spoiled.get(reached + 1, (None, ""))
            numbers = f"increment {last} is" if last == reached + 1 else f"increments {reached + 1} to {last} are"
            since = part.taken_at if part and part.first == part.last else at
            found.gaps.append(Gap(reached + 1, since, until, reason or f"{numbers} missing from {self.folder}"))

        for part in parts.in_folder(self.folder):
            if part.first <= reached:
                continue  # left by a fold that was interrupted
            problem = None if is_unchanged_since(verified_at, part.path) else part.problem()
            if problem:
                spoiled.setdefault(part.first, (part, problem))
                continue
            if part.first > reached + 1:
                note_gap(part.first - 1, part.taken_at)
            (found.beyond if found.gaps else found.whole).append(part)
            reached, at = part.last, part.taken_at
        last = max([self.head["last"] if self.head else 0, *(part.last for part, _ in spoiled.values())])
        if last > reached:
            note_gap(last, self.ends_at)
        return found

    def _problem_at_the_start(self, verified_at: float, is_intact: Callable[[Manifest], bool]) -> str | None:
        manifest = self.manifest
        if self.is_too_new:
            return f"{self.path(HEAD)} was written by a later release of statedb"
        if not manifest or not files.may_exist(self.snapshot):
            return f"the snapshot {self.snapshot} or its manifest is missing"
        is_another = self.head and self.head["snapshot_sha256"] != manifest["sha256"]
        if is_another or not (is_unchanged_since(verified_at, self.snapshot) or is_intact(manifest)):
            return f"the snapshot {self.snapshot} does not match its checksum"
        return None


def in_folder(snapshots: str) -> list[Chain]:
    """Returns the chains of every store that has its snapshots there, oldest first."""
    root = os.path.join(snapshots, FOLDER)
    found = (Chain(os.path.join(root, name)) for name in files.names_in(root) if _NAME.fullmatch(name))
    return sorted(found, key=lambda chain: chain.number)


def of(store: str | None, snapshots: str) -> list[Chain]:
    """A chain whose store is unknown is included, so that its problem is seen."""
    return [each for each in in_folder(snapshots) if not each.store or manifests.is_of(each.store, store, snapshots)]


def is_unchanged_since(moment: float, path: str) -> bool:
    status = files.status_of(path) if moment else None
    return bool(status and status.st_ctime < moment)


def new_folder(snapshot: str, number: int) -> str:
    """Another store may have its chains in the same folder, and have used that number."""
    snapshots, name = os.path.split(snapshot)
    number = max([number, *(each.number + 1 for each in in_folder(snapshots))])
    return os.path.join(snapshots, FOLDER, f"{number:06}-{name.removesuffix('.gz')}")


def named(source: str) -> tuple[Chain, int | None] | None:
    """The reverse of `Chain.source`. Returns None for any other name."""
    match = _SOURCE.fullmatch(source)
    if not match or not files.is_folder(match[1]):
        return None
    return Chain(match[1]), int(match[2]) if match[2] else None


@contextmanager
def reading(snapshots: str) -> Iterator[None]:
    """Keeps the job from folding or removing increments meanwhile."""
    with ExitStack() as stack:
        with suppress(FileNotFoundError, NotADirectoryError):
            if snapshots not in _being_written:
                stack.enter_context(locks.on_folder(os.path.join(snapshots, FOLDER)))
        yield


@contextmanager
def writing(store: Store, snapshots: str, patience: float) -> Iterator[None]:
    root = os.path.join(snapshots, FOLDER)
    with store.locked(root, patience, f"Another run is reading or writing {root}. Try again in a minute."):
        with store.account.acting():
            # A killed run leaves these, and this one may have no work that would clear them.
            disk.sweep(snapshots)
            disk.sweep(root)
            for draft in glob.glob(os.path.join(glob.escape(root), "*", ".*.partial")):
                files.remove(draft)
        _being_written.add(snapshots)
        try:
            yield
        finally:
            _being_written.discard(snapshots)
