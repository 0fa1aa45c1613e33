"""Applies the other host's pieces to a folder, and reads each file back. A piece can be applied twice.

All of this runs with the Hermes user's rights, and writes through no link.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from ...backups.offsite import outside
from ...hermes import homes
from ...host import disk, files, records
from ...text import printable
from . import pieces
from .formats import FILE, FOLDER, FORMAT, LINK, EntryChange, ReceivedSoFar
from .pieces import BLOCK, PieceReader

_MOST_FLUSHES = 200


class Receiver:
    def __init__(self, record: str, roots: Mapping[str, str]) -> None:
        """`roots` has the folder for each first part of a name."""
        self._record, self._roots, found = record, roots, None
        with suppress(records.BadRecord):  # everything is then sent again
            found = records.read(record, ReceivedSoFar, FORMAT)
        self.piece, self.is_whole = (found["piece"], found["is_whole"]) if found else ("", False)

    def apply(self, piece: bytes) -> None:
        reader = PieceReader(piece)
        head = reader.head
        if head["piece"] == self.piece:
            return
        if not head["after"]:
            self.clear()
        elif head["after"] != self.piece:
            raise pieces.garbled("a piece is missing")
        touched = set()
        for change in head["changes"]:
            path = self._path_of(change["name"])
            self._apply(change, path, reader)
            touched |= {os.path.dirname(path), *([path] if change["kind"] == FILE else [])}
        self._flush(touched)
        self._note(head["piece"], head["is_last"])

    def forget(self) -> None:
        """What has arrived is about to be changed or taken, so the next transfer begins anew."""
        self._note("", False)

    def clear(self) -> None:
        self.forget()
        for root in self._roots.values():
            outside.remove_tree(root)

    def _note(self, piece: str, is_whole: bool) -> None:
        files.make_folder(os.path.dirname(self._record))
        content = ReceivedSoFar(format=FORMAT, piece=piece, is_whole=is_whole)
        files.write_alone(self._record, files.json_bytes(content), ".draft-")
        self.piece, self.is_whole = piece, is_whole

    def _path_of(self, name: str) -> str:
        first, _, rest = name.partition("/")
        if first not in self._roots or not homes.is_plain_path(name):
            raise pieces.garbled(f"{printable(name)} has no place here")
        root = self._roots[first]
        files.make_folder(os.path.dirname(root))
        path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(root)), os.path.basename(root), rest))
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            self.forget()
            raise pieces.garbled(f"{printable(name)} lies behind a link")
        return path

    def _apply(self, change: EntryChange, path: str, reader: PieceReader) -> None:
        kind, status = change["kind"], files.status_of(path, follow=False)
        if status and stat.S_IFMT(status.st_mode) != {FILE: stat.S_IFREG, FOLDER: stat.S_IFDIR}.get(kind):
            outside.remove_tree(path)
        if kind in (FILE, FOLDER, LINK):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        if kind == FOLDER:
            os.makedirs(path, 0o700, exist_ok=True)
            os.chmod(path, change["mode"] & 0o777 | stat.S_IRWXU)
        elif kind == LINK:
            os.symlink(change["link"], path)
        elif kind == FILE:
            self._write(change, path, reader)

    def _write(self, change: EntryChange, path: str, reader: PieceReader) -> None:
        with suppress(FileNotFoundError):
            os.chmod(path, 0o600)
        end = max((number * BLOCK + length for number, length in change["blocks"]), default=0)
        if end > files.size(path):
            disk.require(os.path.dirname(path), end - files.size(path), "the move")
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
            for number, length in change["blocks"]:
                file.seek(number * BLOCK)
                file.write(reader.read(length))
            if "digest" not in change:
                return
            file.truncate(change["size"])
            file.seek(0)
            if pieces.digest_of(map(pieces.hash_of, iter(lambda: file.read(BLOCK), b""))) != change["digest"]:
                self.forget()
                raise pieces.garbled(f"{printable(change['name'])} does not match its checksum")
        os.chmod(path, change["mode"] & 0o777 | stat.S_IRUSR)
        os.utime(path, ns=(change["mtime"], change["mtime"]))

    @staticmethod
    def _flush(paths: set[str]) -> None:
        """A flush of everything is quicker for many files, but also waits for what other programs have written."""
        if len(paths) > _MOST_FLUSHES:
            os.sync()
            return
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):  # a later change has removed it
                files.sync(path)
