"""Searches every point of a store. It unpacks a snapshot only if the increments around it cannot stand in for it."""

from __future__ import annotations

import os
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import takewhile

from ... import dates, progress
from ...errors import StatedbError, explain
from ...hermes.store import Store
from ...hermes.tables import MESSAGES, SESSIONS
from ...host import disk
from .. import archives
from ..archived import shelf
from ..increments import chains, parts
from ..increments.chains import Chain, Gap
from ..increments.formats import IncrementHeader
from ..offsite import fetch, place
from ..offsite.formats import BASE, STORES
from ..points import Backup, Points
from ..snapshots import manifests
from . import reading
from .contents import Contents
from .sightings import Follower, Sightings, Whereabouts, changes_in

FAULTS = (StatedbError, OSError, EOFError, zlib.error)


class OnTheHost:
    """Searches the points that were listed, and no later one. Use it with the Hermes user's rights."""

    def __init__(self, store: Store, present: Points, sightings: Sightings) -> None:
        self._store, self._present, self._sightings = store, present, sightings
        self.faults: list[str] = []
        self.archived: set[str] = set()  # the conversations that left the store for an archive that can be read
        self._places: dict[Backup, list[tuple[int, int]]] = {}  # each point's number, and its place in the sequence
        for at, point in enumerate(present.all):
            self._places.setdefault(point.backup, []).append((point.number, at))
        self._waiting = {each.backup: None for each in present.snapshots()}
        self._unpacked: tuple[str, Contents] | None = None  # the last snapshot, by its checksum
        self._scratch = ExitStack()
        self._file: tuple[Backup, str] | None = None  # a snapshot that lies unpacked there

    def close(self) -> None:
        self._file = None
        self._scratch.close()

    def prepare(self) -> None:
        """Does the part of the work that a second core can. What fails here is tried again, and told then."""
        intact = [each for each in self._waiting if each.is_intact]
        first = next((each.base for each in self._present.chains if each.base in intact), next(iter(intact), None))
        with suppress(*FAULTS):
            if first:
                self._unpack(first)

    def _unpack(self, backup: Backup) -> str:
        if not self._file or self._file[0] is not backup:
            self.close()
            folder = self._store.work_dir or disk.work_folder(backup.path)
            self._file = backup, archives.fetch(backup.path, self._scratch.enter_context(disk.scratch(folder)))[0]
        return self._file[1]

    def search(self) -> None:
        before: tuple[Chain, Follower] | None = None
        found = [(each, each.chain) for each in self._present.chains if each.chain]
        for done, (backup, chain) in enumerate(found):
            progress.report("searching the increments", done, len(found))
            follower = None
            with self._noting(chain.folder):
                follower = self._search_chain(backup, chain, before)
            before = (chain, follower) if follower else None
        for backup in list(self._waiting):
            self._search_snapshot(backup)
        present = shelf.of(self._store)
        self.faults += present.unread
        for done, archive in enumerate(present.all):
            progress.report("searching the archives", done, len(present.all))
            with self._noting(archive.folder):
                self._search_archive(archive)

    def _search_archive(self, archive: shelf.Archive) -> None:
        """It has the last word on a conversation that has left the store. Of any other, a point may know more."""
        self.close()
        with disk.scratch(self._store.work_dir or disk.work_folder(archive.folder)) as scratch:
            contents, left = reading.of_file(archive.unpacked(scratch), self._sightings.words).contents, archive.left()
        for name, conversation in contents.conversations.items():
            order = len(self._present.all) if name in left else -2, archive.record["number"]
            self._sightings.note(name, conversation, Whereabouts(order, archive.path, archive.record["archived_at"]))
        self.archived |= left

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            self.faults.append(f"{name}: {explain(error)}")

    def _search_snapshot(self, backup: Backup) -> Contents | None:
        assert backup.manifest
        self._waiting.pop(backup, None)
        if not backup.is_intact:
            self.faults.append(f"the snapshot {backup.path} does not match its checksum")
            return None
        with self._noting(backup.path):
            if not self._unpacked or self._unpacked[0] != backup.manifest["sha256"]:
                self._unpacked = None
                read = reading.of_file(self._unpack(backup), self._sightings.words)
                if not read.is_whole:
                    self.faults.append(f"part of the snapshot {backup.path} is damaged")
                self._unpacked = backup.manifest["sha256"], read.contents
            point = Whereabouts((self._places[backup][0][1], 0), backup.path, manifests.taken_at(backup.manifest))
            self._sightings.note_all(self._unpacked[1], point)
            return self._unpacked[1]
        return None

    def _search_chain(self, backup: Backup, chain: Chain, before: tuple[Chain, Follower] | None) -> Follower | None:
        """Returns the follower if it has the store's whole state at the chain's end."""
        base, start = backup.base, None
        if base and before and base.is_intact and _is_covered(chain, *before):
            start = before[1].contents
            self._waiting.pop(base, None)
        elif base and (unpacked := self._search_snapshot(base)):
            start = unpacked.copy()
        follower = Follower(start or Contents(self._sightings.words), self._sightings)
        with chains.reading(chain.snapshots):
            links = chain.links(is_intact=lambda _: bool(base and base.is_intact))
            self.faults += [each.reason for each in links.gaps]
            point_of = partial(self._point, backup, chain, next(iter(links.gaps), None))
            increments = (one for each in links.whole + links.beyond for one in each.increments())
            last = self._places[backup][-1][0] if backup in self._places else 0
            try:
                follower.follow(takewhile(lambda each: each[0]["number"] <= last, increments), point_of)
            finally:
                follower.finish()
        return follower if start and not links.gaps else None

    def _point(self, backup: Backup, chain: Chain, gap: Gap | None, header: IncrementHeader) -> Whereabouts:
        number, places = header["number"], self._places[backup]
        order = places[bisect_left(places, (number, 0))][1]
        problem = gap.reason if gap and gap.first <= number else None
        return Whereabouts((order, number), chain.source(number), header["taken_at"], problem)


def off_the_host(store: Store, sightings: Sightings) -> bool:
    """Searches the newest copy, with its increments. Returns False if there is none."""
    there, copies = place.listed(store)
    newest = fetch.offer(copies, place.key_of(store), fetch.FOREVER)
    if not newest:
        return False

    def point(number: int, at: float) -> Whereabouts:
        return Whereabouts((-1, number), dates.exactly(at), at)

    with store.scratch() as scratch:
        staged = fetch.one_store(store, there, newest.copy, os.path.realpath(scratch))
        folder = os.path.join(scratch, STORES, staged["folder"])
        with store.account.acting():
            if not fetch.is_intact(folder, staged):
                raise fetch.spoiled("its snapshot or one of its increments is missing or altered")
            follower = Follower(reading.of_file(os.path.join(folder, BASE), sightings.words).contents, sightings)
            sightings.note_all(follower.contents, point(0, staged["since"]))
            whole = (each for each in fetch.increments_in(folder) if each.first <= staged["last"])
            increments = (one for each in whole for one in each.increments())
            follower.follow(increments, lambda header: point(header["number"], header["taken_at"]))
            follower.finish()
    return True


def _is_covered(chain: Chain, earlier: Chain, before: Follower) -> bool:
    """Whether the chain before has all that the snapshot of this one has.

    That chain went on past the snapshot. This one's first increment has every change since the snapshot, so if it only
    adds rows, nothing of the snapshot was gone by then. Its counts show that the two chains meet.
    """
    manifest, ours, theirs, last = chain.manifest, chain.head, earlier.head, before.header
    if not (manifest and ours and theirs and last and "position" in manifest and earlier.is_in_sequence):
        return False
    during, after, _ = manifest["position"]
    went_on = during == earlier.number and after < last["number"] and last["state"] == parts.EXACT
    is_the_same = (ours["inode"], ours["definitions"]) == (theirs["inode"], theirs["definitions"])
    if not (went_on and is_the_same and theirs["certain_until"] >= manifests.taken_at(manifest)):
        return False
    with chains.reading(chain.snapshots):
        first = next((each for each in parts.in_folder(chain.folder) if each.first == 1), None)
        if not first or first.problem():
            return False
        header, lines = next(first.increments())
        changes = list(changes_in(lines))
    contents, unexplained = before.contents, 0
    counts = {SESSIONS: len(contents.headings), MESSAGES: len(contents.messages)}
    for table, rowid, values, is_patch in changes:
        if values is None or (table == MESSAGES and rowid <= manifests.highest_id(manifest)):
            return False
        counts[table] += rowid not in (contents.headings if table == SESSIONS else contents.messages)
        # A conversation's row is written whole for any change, so only the chain before can vouch for its heading.
        if table == SESSIONS:
            is_as_ever = contents.heading_after(rowid, values, is_patch) == contents.headings.get(rowid)
            unexplained += not is_as_ever or before.renamed.get(rowid, 0) > after
    begun = counts[SESSIONS] - manifest["counts"].get(SESSIONS, 0)
    return header["state"] == parts.EXACT and header["counts"] == counts and unexplained == begun
