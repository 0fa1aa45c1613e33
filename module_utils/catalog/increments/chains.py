"""A chain is a snapshot and the increments that follow it. Each has a folder, named for its number and its snapshot."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from ... import dates
from ...findings import Advisory
from ...hermes.store import Store
from ...host import disk, files, locks, records
from ...next_step import advice
from ..past.history import HEADLINES
from ..past.lineage import WENT_BACK
from ..snapshots import manifests
from ..snapshots.formats import Manifest
from . import parts
from .formats import FORMAT, Head, IncrementHeader
from .parts import ChainFile

FOLDER = "increments"
HEAD, HASHES = "chain.json", ".hashes.db"

_NAME = re.compile(r"(\d+)-(.+)")
_SOURCE = re.compile(rf"(.*/\d+-[^/]+)/{re.escape(HEAD)}(?:!(\d+))?")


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

    @property
    def ends_at(self) -> float:
        """The last time at which the store was seen, whether or not the chain can still give its rows."""
        times = [part.taken_at for part in parts.in_folder(self.folder)[-1:]]
        return max([*times, self.head["certain_until"] if self.head else 0])

    @property
    def size(self) -> int:
        return sum(disk.file_size(self.path(name)) for name in files.names_in(self.folder))

    def links(self, verified_at: float = 0) -> Links:
        """Finds what is missing or spoiled. A file that has not changed since `verified_at` is not read."""
        found, reached, at = Links([], [], []), 0, manifests.taken_at(self.manifest) if self.manifest else 0.0
        problem = self._problem_at_the_start(verified_at)
        if problem:
            found.gaps.append(Gap(0, at, at, problem))
        spoiled: dict[int, tuple[ChainFile, str]] = {}

        def note_gap(last: int, until: float) -> None:
            part, reason = spoiled.get(reached + 1, (None, ""))
            numbers = f"increment {last} is" if last == reached + 1 else f"increments {reached + 1} to {last} are"
            since = part.taken_at if part and part.first == part.last else at
            found.gaps.append(Gap(reached + 1, since, until, reason or f"{numbers} missing from {self.folder}"))

        for part in parts.in_folder(self.folder):
            if part.first <= reached:
                continue  # left by a fold that was interrupted
            problem = None if _is_unchanged_since(verified_at, part.path) else part.problem()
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

    def links_as_verified(self) -> Links:
        """Reads no file that the job has checked already."""
        return self.links(self.head["verified_at"] if self.head else 0)

    def last_sound(self, whole: list[ChainFile], until: float = float("inf")) -> IncrementHeader | None:
        """Returns the last increment at or before a time that was taken of an undamaged store."""
        # Go by the order of the chain, since the clock may have been wrong for a while.
        for part in (each for each in reversed(whole) if each.taken_at <= until or each.first < each.last):
            headers = [each for each, _ in part.increments()]
            fitting = [each for each in headers if each["taken_at"] <= until and each["state"] != parts.DAMAGED]
            if fitting:
                return fitting[-1]
        return None

    def certain_until(self, links: Links) -> float | None:
        """Returns the last time at which the store is known to have had just the rows that the chain restores."""
        if self.head and links.whole and not links.gaps:
            return self.head["certain_until"] or None
        last = self.last_sound(links.whole)
        return last["taken_at"] if last else None

    def _problem_at_the_start(self, verified_at: float) -> str | None:
        manifest = self.manifest
        if self.is_too_new:
            return f"{self.path(HEAD)} was written by a later release of statedb"
        if not manifest or not files.may_exist(self.snapshot):
            return f"the snapshot {self.snapshot} or its manifest is missing"
        is_another = self.head and self.head["snapshot_sha256"] != manifest["sha256"]
        if is_another or not (_is_unchanged_since(verified_at, self.snapshot) or manifests.is_intact(manifest)):
            return f"the snapshot {self.snapshot} does not match its checksum"
        return None


def in_folder(snapshots: str) -> list[Chain]:
    """Returns the chains of every store that has its snapshots there, oldest first."""
    root = os.path.join(snapshots, FOLDER)
    found = (Chain(os.path.join(root, name)) for name in files.names_in(root) if _NAME.fullmatch(name))
    return sorted(found, key=lambda chain: chain.number)


def of(store: str, snapshots: str) -> list[Chain]:
    """A chain whose store is unknown is included, so that its problem is seen."""
    return [each for each in in_folder(snapshots) if not each.store or manifests.is_of(each.store, store, snapshots)]


def of_store(store: Store) -> list[Chain]:
    """Oldest first, also across the default folder and one that was named later."""
    return [each for folder in reversed(manifests.folders_of(store)) for each in of(store.path, folder)]


def setback(chain: Chain) -> Advisory:
    assert chain.head
    remedy = advice("To bring them back, run {restore}.", merge=True, restore_from=chain.source())
    message = (
        f"{HEADLINES[WENT_BACK]}: it lacks messages that it had at {dates.text_of(chain.head['certain_until'])}. "
        f"{remedy} That folder is kept out of rotation until you remove it"
    )
    return {"check": WENT_BACK, "message": message}


def setbacks(store: Store) -> list[Advisory]:
    with store.account.acting():
        return [setback(each) for each in of_store(store) if each.head and each.head["went_back"]]


def _is_unchanged_since(moment: float, path: str) -> bool:
    status = files.status_of(path) if moment else None
    return bool(status and status.st_ctime < moment)


def new_folder(snapshot: str) -> str:
    snapshots, name = os.path.split(snapshot)
    number = max((each.number for each in in_folder(snapshots)), default=0) + 1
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
        yield


def newest_moment(store: Store) -> float | None:
    """Returns the last time whose rows can be restored."""
    times = list(map(manifests.taken_at, manifests.good_of(store)))
    with store.account.acting():
        for chain in reversed(of_store(store)):
            if certain := chain.certain_until(chain.links_as_verified()):
                return max([*times, certain])
    return max(times, default=None)
