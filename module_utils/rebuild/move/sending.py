"""Sends what the other host lacks, a bounded piece at a time, so that no second copy of it all is ever on this disk.

The hashes of what was sent stay here. Each piece names the one before it, and the last is kept, so a transfer goes on
where it was cut off. All of this runs with the Hermes user's rights.
"""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress

from ...host import files, records
from ...sqlitefile import sectors
from ...sqlitefile.pages import open_regular
from . import pieces
from .formats import FILE, FOLDER, FORMAT, GONE, LINK, EntryChange, PieceHead, SentEntry, SentSoFar, ToSend
from .pieces import BLOCK, PieceWriter

PIECE = 12 << 20

_MOST_UNPACKED = 16 * PIECE
_MOST_CHANGES = 20_000
_RECORD, _KEPT = "sent.json", "piece-"
_CLOCK_TICK = 2e9  # on the coarsest filesystems, in nanoseconds


class Sender:
    def __init__(self, folder: str) -> None:
        self._folder, found = folder, None
        with suppress(records.BadRecord):  # everything is then sent again
            found = records.read(os.path.join(folder, _RECORD), SentSoFar, FORMAT)
        self._sent = found or _nothing()

    def has_sent_all(self, received: str) -> bool:
        return bool(received) and received == self._sent["piece"] and not (self._sent["waiting"] or self._sent["gone"])

    def can_go_on(self, received: str) -> bool:
        return bool(received) and received in (self._sent["piece"], self._sent["previous"])

    @property
    def amounts(self) -> tuple[int, int]:
        """The bytes that were sent in this round, and the number of files that are still to be looked at."""
        return self._sent["size"], len(self._sent["waiting"])

    def begin(self, sources: Sequence[ToSend], received: str) -> None:
        """Begins a round. A folder comes before what is in it. `received` is the receiver's last piece."""
        if not self.can_go_on(received):
            self._sent = _nothing()
        gone = self._sent["entries"].keys() - {each["name"] for each in sources}
        self._sent.update({"waiting": list(reversed(sources)), "gone": sorted(gone), "block": 0, "size": 0})
        self._save()

    def next_piece(self, received: str) -> bytes:
        sent = self._sent
        if received == sent["previous"] and sent["piece"]:
            with open(open_regular(self._kept(sent["piece"])), "rb") as file:
                return file.read()
        if sent["piece"] not in (received, ""):
            raise pieces.garbled("the other host has pieces of another transfer")
        writer, changes = PieceWriter(), [EntryChange(name=name, kind=GONE) for name in sent["gone"]]
        for name in sent["gone"]:
            del sent["entries"][name]
        while sent["waiting"] and not _is_full(writer) and len(changes) < _MOST_CHANGES:
            if self._add(sent["waiting"][-1], writer, changes):
                sent["waiting"].pop()
                sent["block"] = 0
        head = PieceHead(piece=os.urandom(16).hex(), after=sent["piece"], is_last=not sent["waiting"], changes=changes)
        piece = writer.finish(head)
        sent.update({"piece": head["piece"], "previous": head["after"], "gone": [], "size": sent["size"] + writer.size})
        files.make_folder(self._folder)
        files.write_alone(self._kept(head["piece"]), piece, ".draft-")
        self._save()
        for name in files.names_in(self._folder):
            if name.startswith(_KEPT) and name != _KEPT + head["piece"]:
                files.remove(os.path.join(self._folder, name))
        return piece

    def _add(self, source: ToSend, writer: PieceWriter, changes: list[EntryChange]) -> bool:
        """Returns False if the piece has filled up within this file."""
        name, entries = source["name"], self._sent["entries"]
        try:
            status = os.lstat(source["path"])
            if stat.S_ISREG(status.st_mode):
                with files.closing(open_regular(source["path"])) as fd:
                    return self._add_file(name, fd, writer, changes)
            if stat.S_ISLNK(status.st_mode):
                entry = _entry(LINK, 0, source["link"] or os.readlink(source["path"]))
            elif stat.S_ISDIR(status.st_mode):
                entry = _entry(FOLDER, status.st_mode & 0o777)
            else:
                raise FileNotFoundError  # a socket or a pipe has taken its place
        except (FileNotFoundError, NotADirectoryError):
            if name in entries:
                changes.append(EntryChange(name=name, kind=GONE))
                self._replace(name, _entry(GONE, 0))
                del entries[name]
            return True
        if entries.get(name) != entry:
            changes.append(EntryChange(name=name, kind=entry["kind"], mode=entry["mode"], link=entry["link"]))
            self._replace(name, entry)
        return True

    def _add_file(self, name: str, fd: int, writer: PieceWriter, changes: list[EntryChange]) -> bool:
        status, number, entry = os.fstat(fd), self._sent["block"], self._sent["entries"].get(name)
        stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if not entry or entry["kind"] != FILE:
            entry, number = self._replace(name, _entry(FILE, 0)), 0
        elif entry["stamp"] == stamp and not number:
            return True
        # A stamp vouches for the content only if it was old when the first block was read, and is still the same.
        if not number:
            entry["stamp"] = [*stamp, 0] if abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK else []
        hashes, change = entry["blocks"], EntryChange(name=name, kind=FILE, blocks=[])
        changes.append(change)
        size = number * BLOCK
        while size < status.st_size and (block := sectors.read_all(fd, BLOCK, size)):
            if _is_full(writer):
                self._sent["block"] = number
                return False
            if hashes[number : number + 1] != [hashed := pieces.hash_of(block)]:
                hashes[number : number + 1] = [hashed]
                change["blocks"].append([number, len(block)])
                writer.add(block)
            number, size = number + 1, size + len(block)
            if len(block) < BLOCK:
                break
        del hashes[number:]
        entry["stamp"] = stamp if entry["stamp"] == [*stamp, 0] else []
        change.update({"size": size, "mode": status.st_mode & 0o777, "mtime": status.st_mtime_ns})
        change["digest"] = pieces.digest_of(hashes)
        return True

    def _replace(self, name: str, entry: SentEntry) -> SentEntry:
        """The receiver removes all that was below a folder which has become something else."""
        entries = self._sent["entries"]
        if name in entries and entries[name]["kind"] == FOLDER != entry["kind"]:
            for below in [each for each in entries if each.startswith(name + "/")]:
                del entries[below]
        entries[name] = entry
        return entry

    def _kept(self, piece: str) -> str:
        return os.path.join(self._folder, _KEPT + os.path.basename(piece))

    def _save(self) -> None:
        files.make_folder(self._folder)
        files.write_alone(os.path.join(self._folder, _RECORD), json.dumps(self._sent).encode(), ".draft-")


def _nothing() -> SentSoFar:
    return SentSoFar(format=FORMAT, piece="", previous="", entries={}, waiting=[], gone=[], block=0, size=0)


def _entry(kind: str, mode: int, link: str = "") -> SentEntry:
    return SentEntry(kind=kind, stamp=[], mode=mode, link=link, blocks=[])


def _is_full(writer: PieceWriter) -> bool:
    return writer.packed_size >= PIECE or writer.size >= _MOST_UNPACKED
