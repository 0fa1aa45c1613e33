"""Finds the processes that have a database or its sidecars open. Files are compared by device and inode, not name."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypedDict

from ..sqlitefile.pages import SIDECARS
from . import accounts, capture, files, mounts, processes

Identity = tuple[int, int]

_DELETED = " (deleted)"
_HIDDEN = -1  # the uid of a process that /proc does not show
_FRESH = 5.0


class Handle(NamedTuple):
    file: str  # the name it was opened under, such as state.db-wal
    via: str  # descriptor, mapping or lock
    state: str  # current, deleted (the name is gone) or replaced (the name is another file's now)
    inode: int
    fd: int | None = None


class HolderFacts(TypedDict):
    pid: int
    user: str
    command: str
    unit: str | None
    stale: bool
    handles: list[dict[str, str | int | None]]


@dataclass
class Holder:
    process: processes.Process
    handles: list[Handle]

    @property
    def stale(self) -> list[Handle]:
        # A rollback journal is deleted at every commit, a moment before it is closed.
        return [each for each in self.handles if each.state != "current" and not each.file.endswith("-journal")]

    @property
    def inspected(self) -> bool:
        return any(handle.via != "lock" for handle in self.handles)

    @property
    def user(self) -> str:
        return "unknown" if self.process.uid == _HIDDEN else accounts.by_uid(self.process.uid).name

    def __str__(self) -> str:
        unit = f", {self.process.unit.name}" if self.process.unit else ""
        return f"pid {self.process.pid} ({self.process.name}, user {self.user}{unit})"

    def as_dict(self) -> HolderFacts:
        return {
            "pid": self.process.pid,
            "user": self.user,
            "command": self.process.name,
            "unit": self.process.unit.name if self.process.unit else None,
            "stale": bool(self.stale),
            "handles": [handle._asdict() for handle in self.handles],
        }


class Scan(NamedTuple):
    holders: list[Holder]
    complete: bool  # every process could be inspected

    @property
    def stale(self) -> list[Holder]:
        return [holder for holder in self.holders if holder.stale]


def identity(path: str) -> Identity | None:
    """Returns the device and inode of another process's file, which may be anywhere. Returns None on any error."""
    with suppress(OSError):
        return files.identity(path)
    return None


def _own_identity(path: str) -> Identity | None:
    """Ignores a denied permission, which the probe reports. Other errors are raised, since they would hide holders."""
    with suppress(PermissionError):
        # SQLite opens no sidecar through a link. Following one would have root stop whatever uses its target.
        if status := files.status_of(path, follow=False):
            return status.st_dev, status.st_ino
    return None


@contextmanager
def one_look() -> Iterator[None]:
    """Scans of several databases in the block share what they read in /proc, for as long as that is fresh."""
    _shared.append(_Look())
    try:
        yield
    finally:
        _shared.pop()


def scan(path: str) -> Scan:
    """Finds every other process that holds the database. Opens none of the database's files."""
    # Sidecars come and go as connections do, so a stale handle counts only if a second look agrees.
    if _shared and time.monotonic() - _shared[-1].at > _FRESH:
        _shared[-1] = _Look()
    found = _Search(path, _shared[-1] if _shared else None).run()
    return _Search(path).run() if found.stale else found


def handles_of(pid: int, path: str) -> list[Handle]:
    """Takes a new look at one process. Raises OSError if it has exited, or cannot be inspected."""
    return _Search(path).handles(pid)


def lock_table() -> Iterator[tuple[list[str], int, Identity]]:
    """Yields the words, pid and file of each line of /proc/locks."""
    with suppress(OSError), open("/proc/locks") as table:
        for line in table:
            if match := re.search(r"(-?\d+) ([0-9a-f]+):([0-9a-f]+):(\d+) ", line):
                yield line.split(), int(match[1]), (_device(match[2], match[3]), int(match[4]))


def _device(major: str, minor: str) -> int:
    return os.makedev(int(major, 16), int(minor, 16))


def _may_inspect(pid: int) -> bool:
    try:
        os.readlink(f"/proc/{pid}/root")
    except OSError:
        return False
    return True


def _describe(pid: int) -> processes.Process | None:
    process = processes.describe(pid)
    if not process and processes.are_hidden() and processes.exists(pid):
        return processes.Process(pid, _HIDDEN, "hidden by /proc", [""], None, False)
    return process


def _open_files(pid: int) -> list[tuple[int, str, Identity]]:
    found = []
    for fd in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{fd}"
        with suppress(FileNotFoundError):
            target = os.readlink(link)
            if target.startswith("/") and (file := identity(link)):
                found.append((int(fd), target, file))
    return found


def _maps(pid: int) -> str:
    with open(f"/proc/{pid}/maps", "rb") as file:
        return os.fsdecode(file.read())


class _Look:
    def __init__(self) -> None:
        self.at, self.open_files, self.maps = time.monotonic(), cache(_open_files), cache(_maps)


_shared: list[_Look] = []


class _Search:
    def __init__(self, path: str, look: _Look | None = None) -> None:
        path, self._look = os.path.realpath(path), look
        self.path, self.name = path, os.path.basename(path)
        self.folder = _own_identity(os.path.dirname(path))
        self.files = {self.name + suffix: _own_identity(path + suffix) for suffix in ("", *SIDECARS)}
        self.names = {found: name for name, found in self.files.items() if found}

    def run(self) -> Scan:
        handles: dict[int, list[Handle]] = {}
        hidden = set()
        for pid in processes.pids():
            try:
                handles[pid] = self.handles(pid)
            except (FileNotFoundError, ProcessLookupError):
                continue  # the process has exited
            except OSError:
                hidden.add(pid)
        for pid, handle in self._locks():
            handles.setdefault(pid, []).append(handle)
        handles.pop(os.getpid(), None)
        holders = [
            Holder(process, list(dict.fromkeys(held)))
            for pid, held in sorted(handles.items())
            if held and (process := _describe(pid))
        ]
        return Scan(holders, accounts.is_root() and not hidden and processes.are_visible())

    def handles(self, pid: int) -> list[Handle]:
        return [*self._descriptors(pid), *self._mappings(pid)]

    def _locks(self) -> Iterator[tuple[int, Handle]]:
        """Yields the locks of processes that we may not inspect. Nothing else shows that they hold the database."""
        mount, folder = mounts.of(self.path), os.path.dirname(self.path)
        by_inode = {inode: (device, name) for (device, inode), name in self.names.items()}
        for _, pid, (device, inode) in lock_table():
            if pid <= 0 or inode not in by_inode or _may_inspect(pid):
                continue
            own_device, name = by_inode[inode]
            # /proc/locks shows one device for all btrfs subvolumes, and each of them may have that inode number.
            on_our_mount = mount and device == mount.device
            if device == own_device or (on_our_mount and capture.is_locked(os.path.join(folder, name))):
                yield pid, Handle(name, "lock", "current", inode)

    def _descriptors(self, pid: int) -> list[Handle]:
        found, moved = [], []
        for fd, target, file in self._look.open_files(pid) if self._look else _open_files(pid):
            if handle := self._handle(pid, target, file, "descriptor", fd):
                found.append(handle)
            elif self.name in os.path.basename(target) and not target.endswith((*SIDECARS, ".lock")):
                moved.append(Handle(self.name, "descriptor", self._state(self.name), file[1], fd))
        # A process that holds the sidecars but not the database had the database renamed while it was open.
        orphaned = found and all(handle.file != self.name for handle in found)
        return found + moved if orphaned else found

    def _mappings(self, pid: int) -> Iterator[Handle]:
        maps = self._look.maps(pid) if self._look else _maps(pid)
        if self.name not in maps and not any(f" {inode} " in maps for _, inode in self.names):
            return
        for line in maps.split("\n"):
            fields = line.split(None, 5)
            if len(fields) == 6:
                mapped = _device(*fields[3].split(":")), int(fields[4])
                if handle := self._handle(pid, fields[5], mapped, "mapping", None):
                    yield handle

    def _handle(self, pid: int, target: str, file: Identity, via: str, fd: int | None) -> Handle | None:
        if file in self.names:
            return Handle(self.names[file], via, "current", file[1], fd)
        folder, name = os.path.split(target.removesuffix(_DELETED))
        # Resolve the path from the process's own root, since a container sees the folder under another path.
        if name not in self.files or identity(f"/proc/{pid}/root{folder}") != self.folder:
            return None
        # Of a folder that is gone, only the path is left to tell it from others that are.
        if not self.folder and folder != os.path.dirname(self.path):
            return None
        # On overlayfs and btrfs a mapping names another device than stat does.
        try:
            now = files.identity(f"/proc/{pid}/root{folder}/{name}")
            is_current = now is not None and now[1] == file[1]
        except OSError:
            is_current = not target.endswith(_DELETED)
        return Handle(name, via, "current" if is_current else self._state(name), file[1], fd)

    def _state(self, name: str) -> str:
        return "replaced" if self.files[name] else "deleted"
