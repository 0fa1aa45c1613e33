"""What lies at a path, what is to lie there, and the difference. All of this runs with the Hermes user's rights."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...errors import StatedbError
from ...host import files
from .formats import StoredNode

FILE, FOLDER, LINK, SPECIAL = "file", "folder", "link", "special"


class FileNode(NamedTuple):
    kind: str
    mode: int = 0
    content: str = ""  # a file's checksum, or a link's text

    def stored(self) -> StoredNode:
        return {"kind": self.kind, "mode": self.mode, "content": self.content}


class Replacement(NamedTuple):
    name: str  # the path within the profile
    place: str  # its real path. Only the last part can be a link
    old: FileNode | None
    new: FileNode | None
    read: Callable[[], bytes] = bytes  # the new content
    size: int = 0
    undoes: str | None = None

    def holding(self, content: bytes) -> Replacement:
        assert self.new
        node = self.new._replace(content=hashlib.sha256(content).hexdigest())
        return self._replace(new=node, read=lambda: content, size=len(content))


class FilesWork(NamedTuple):
    replacements: list[Replacement]  # a folder comes before what is in it
    notes: list[str]
    may_repeat: list[str]


def kind_of(node: FileNode | None) -> str | None:
    return node.kind if node else None


def from_record(stored: StoredNode | None) -> FileNode | None:
    return FileNode(stored["kind"], stored["mode"], stored["content"]) if stored else None


def at(place: str) -> FileNode | None:
    """There is nothing below a link that a folder is to replace."""
    status = files.status_of(place, follow=False) if is_real(os.path.dirname(place)) else None
    if not status:
        return None
    if stat.S_ISLNK(status.st_mode):
        return FileNode(LINK, content=os.readlink(place))
    if stat.S_ISDIR(status.st_mode):
        return FileNode(FOLDER, stat.S_IMODE(status.st_mode))
    if stat.S_ISREG(status.st_mode):
        return FileNode(FILE, stat.S_IMODE(status.st_mode), files.sha256(place))
    return FileNode(SPECIAL)


def is_real(folder: str) -> bool:
    return os.path.realpath(folder) == folder and files.is_folder(folder)


def content_at(place: str) -> bytes:
    with open(place, "rb") as file:
        return file.read()


def needed(wanted: Iterable[Replacement]) -> list[Replacement]:
    """Leaves out what is so already, and the removal of a folder in which something stays."""
    found: dict[str, Replacement] = {}
    for each in sorted((each for each in wanted if each.old != each.new), key=_parts, reverse=True):
        if kind_of(each.old) == SPECIAL:
            raise StatedbError(f"{each.place} is neither a file nor a folder. Move it away.", code="bad_path")
        if kind_of(each.old) == FOLDER and kind_of(each.new) != FOLDER:
            inside = (found.get(os.path.join(each.place, name)) for name in os.listdir(each.place))
            if not all(one and not one.new for one in inside):
                if not each.new:
                    continue
                raise StatedbError(
                    f"{each.place} was no folder then, and now has files that are not in the backups. Move it away, "
                    "then run this again.",
                    code="bad_path",
                )
        found[each.place] = each
    return list(reversed(found.values()))


def _parts(replacement: Replacement) -> list[str]:
    return replacement.place.split("/")
