"""Which archives does a store have, are they whole, and which has a conversation?"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...advisories import DAMAGED_ARCHIVE
from ...errors import StatedbError
from ...findings import Advisory
from ...hermes import homes
from ...hermes.store import Store
from ...host import disk, files, mounts, records
from ...next_step import step, words
from .. import archives
from ..snapshots import manifests
from . import register
from .formats import FOLDER, FORMAT, LEFT, RECORD, ArchivedConversation, ArchiveRecord, LeftRecord

NAME = re.compile(r"\d{4,}-\d{8}-[0-9a-f]{6}")
SUFFIX = ".db.gz"

MEND = step(
    "If there are copies off the host, {backup} fetches it from there. Otherwise copy its folder back from where it "
    "was pulled to.",
    otherwise=step("The next upload off the host fetches it from there. Without one, copy its folder back by hand."),
)


class Archive(NamedTuple):
    folder: str
    record: ArchiveRecord

    @property
    def path(self) -> str:
        """The checksum is in the name, so that the record can change from one file to the next in one step."""
        return os.path.join(self.folder, self.record["sha256"][:12] + SUFFIX)

    @property
    def snapshots(self) -> str:
        return os.path.dirname(os.path.dirname(self.folder))

    def problem(self) -> str | None:
        """Reads the whole file."""
        try:
            if files.size(self.path) == self.record["size"] and files.sha256(self.path) == self.record["sha256"]:
                return None
            fault = "does not match its checksum" if files.exists(self.path) else "is missing"
        except (StatedbError, OSError):
            fault = "cannot be read"
        return f"the archive {self.path} {fault}"

    def unpacked(self, scratch: str) -> str:
        if problem := self.problem():
            raise refusal(problem)
        disk.require(scratch, self.record["size"], f"unpacking {self.path}")
        return archives.fetch(self.path, scratch)[0]

    def left(self) -> set[str]:
        """Without a record that can be read, every conversation counts as one that the store should have."""
        with suppress(records.BadRecord):
            if found := records.read(os.path.join(self.folder, LEFT), LeftRecord, FORMAT):
                return self.record["conversations"].keys() & found["conversations"]
        return set()

    def note_left(self, ids: Iterable[str]) -> None:
        noted = LeftRecord(format=FORMAT, conversations=sorted(ids))
        files.write_alone(os.path.join(self.folder, LEFT), files.json_bytes(noted), ".left-")


class Shelf(NamedTuple):
    all: list[Archive]  # the oldest first
    unread: list[str]  # a clause for each that is missing, or could not be listed

    def holders(self) -> dict[str, Archive]:
        """Returns the last archive of each conversation."""
        return {name: each for each in self.all for name in each.record["conversations"]}

    def last_with(self, ids: Collection[str]) -> Archive:
        """Of the conversations that it has, no other archive has a later version."""
        return next(each for each in reversed(self.all) if each.record["conversations"].keys() & ids)

    def left(self) -> dict[str, ArchivedConversation]:
        """Returns the conversations that are archived, and were not in the store after the last operation."""
        return {name: each.record["conversations"][name] for each in self.all for name in each.left()}

    def problems(self) -> Iterator[str]:
        yield from self.unread
        yield from filter(None, map(Archive.problem, self.all))


def refusal(problem: str) -> StatedbError:
    return StatedbError(f"{problem[0].upper()}{problem[1:]}.", MEND, code="bad_archive")


def of(store: Store) -> Shelf:
    if not store.has_sessions:
        return Shelf([], [])
    with store.account.acting():
        found = in_folders(folders_of(store), store.path)
        try:
            expected = register.read(store)
        except OSError as error:
            return Shelf(found.all, [*found.unread, f"the archives in {error.filename} cannot be listed"])
        for name in sorted(expected.keys() - {each.record["name"] for each in found.all}):
            if not any(name in each for each in found.unread):
                found.unread.append(_missed(store, name, *expected[name]))
    return found


def _missed(store: Store, name: str, entry: str, snapshots: str) -> str:
    folder = os.path.join(snapshots, FOLDER, name) if snapshots else name
    if snapshots and files.may_exist(folder):
        usual = os.path.join(os.path.dirname(os.path.dirname(entry)), homes.SNAPSHOTS, FOLDER)
        return f"the archive {folder} is from before {store.folder} was moved, and counts again once it is in {usual}"
    return f"the archive {folder} is missing (if it is lost for good, remove {entry})"


def folders_of(store: Store) -> list[str]:
    """Returns the store's folders of snapshots, and then those of earlier settings that still have an archive."""
    earlier = []
    with store.account.acting(), suppress(OSError):  # `of` says why
        known = register.read(store).items()
        earlier = [each for name, (_, each) in known if each and os.path.isdir(os.path.join(each, FOLDER, name))]
    by_place = {os.path.realpath(each): each for each in earlier}
    current = store.snapshot_folders
    return [*current, *(each for real, each in by_place.items() if real not in map(os.path.realpath, current))]


def enrol(store: Store) -> None:
    """From now on, the archives that the store has are looked for where they are."""
    with store.account.acting():
        register.add(store, {each.record["name"]: each.snapshots for each in of(store).all})


def require_lasting(store: Store) -> None:
    """The usual place was chosen for that."""
    if store.named_snapshots and mounts.is_passing(store.snapshots) and not mounts.is_passing(store.path):
        raise StatedbError(
            f"{store.snapshots} would not outlast a reboot or its container, and an archive is the only copy.",
            step("Name a folder that lasts with {snapshot_dir}."),
            code="bad_path",
        )


def advisories(store: Store) -> list[Advisory]:
    """Reads every archive."""
    with store.account.acting():
        problems = list(of(store).problems())
    return [Advisory(check=DAMAGED_ARCHIVE, message=f"{each}. {words([MEND]).rstrip('.')}") for each in problems]


def messages_left(store: Store) -> int:
    with store.account.acting():
        return sum(each[0] for each in of(store).left().values())


def in_folder(snapshots: str) -> Shelf:
    return in_folders([snapshots], None)


def in_folders(folders: Sequence[str], store: str | None) -> Shelf:
    """Takes folders of snapshots. With `store` None, the archives of any store count."""
    found = Shelf([], [])
    for snapshots in folders:
        top = os.path.join(snapshots, FOLDER)
        try:
            names = list(filter(NAME.fullmatch, files.names_in(top)))
        except OSError as error:
            found.unread.append(f"the archives in {top} cannot be listed ({error.strerror})")
            continue
        for name in names:
            try:
                archive = read(os.path.join(top, name))
            except records.BadRecord as error:
                found.unread.append(f"the archive's record {error}")
            else:
                if manifests.is_of(archive.record["store"], store, snapshots):
                    found.all.append(archive)
    found.all.sort(key=lambda each: (each.record["number"], each.record["archived_at"]))
    return found


def read(folder: str) -> Archive:
    path = os.path.join(folder, RECORD)
    record = records.read(path, ArchiveRecord, FORMAT)
    if not (record and is_valid(record)):
        raise records.BadRecord(f"{path} is {'not ours' if record else 'missing'}")
    return Archive(folder, record)


def is_valid(record: ArchiveRecord) -> bool:
    """Its name and its checksum become parts of paths."""
    fits = records.fits(record, ArchiveRecord) and record["format"] == FORMAT
    return fits and bool(NAME.fullmatch(record["name"]) and re.fullmatch(r"[0-9a-f]{64}", record["sha256"]))
