"""The locks that SQLite's connections hold on a database in WAL mode: who has lost them, and who holds up the WAL.

A process's locks are read from its descriptors in /proc. Unlike /proc/locks, that needs no device number or pid to
match, so it is the same on btrfs and overlayfs, and for a process in a container.
"""

from __future__ import annotations

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import NamedTuple

from ..errors import Unreadable
from ..sqlitefile import wal
from ..sqlitefile.pages import open_regular
from . import capture, disk, files, holders
from .holders import Holder, Scan

_IN_USE = 128  # in -shm. A connection that finds this byte unlocked takes itself for the first, and resets the file.
_LOOKS, _BETWEEN_LOOKS = 8, 0.01
# Of -shm: the page size, the last committed frame, the last frame that a checkpoint has copied, and the readers' marks.
_INDEX = struct.Struct("=14xHI76xI5I")


class Lockless(NamedTuple):
    lost: list[Holder]
    unknown: list[Holder]  # their locks cannot be seen


class ReadMark(NamedTuple):
    slot: int
    frame: int  # no checkpoint gets past this frame
    readers: tuple[int, ...]  # their pids; empty if none of them can be seen from here


def lockless(path: str, scan: Scan) -> Lockless:
    """Finds the connections without their locks. A process loses them all by closing any descriptor of the file."""
    found = Lockless([], [])
    by_pid = {each.process.pid: each for each in scan.holders}
    for holder in scan.holders:
        parent = by_pid.get(holder.process.parent)
        # A forked child inherits its parent's connection, but never a lock.
        if parent and parent.process.argv == holder.process.argv and _is_connected(parent):
            continue
        try:
            if _stays_lockless(path, holder):
                (found.lost if _locks_are_shown(path) else found.unknown).append(holder)
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has closed the file, or exited
        except OSError:
            found.unknown.append(holder)
    return found


@contextmanager
def standing_in(path: str) -> Iterator[None]:
    """Put this around anything that lets SQLite open a live database. It holds the locks that a connection has lost, so
    that the visitor does not take itself for the only user, reset the -shm and delete the WAL."""
    path = os.path.realpath(path)
    with ExitStack() as held:
        with suppress(OSError, Unreadable):
            # Not always: a lock on the -shm of a database that nobody uses would make SQLite trust an outdated one.
            if any(lockless(path, holders.scan(path))):
                for suffix, span in (("", capture.SHARED_BYTES), ("-shm", (_IN_USE, 1))):
                    capture.share(held.enter_context(files.closing(open_regular(path + suffix))), *span)
        yield


def read_marks(path: str, scan: Scan) -> tuple[list[ReadMark], int, int]:
    """Returns the marks that readers hold behind the WAL's last commit, that commit's frame, and the page size."""
    with files.closing(open_regular(path + "-shm")) as fd:
        size, last, copied, *frames = _INDEX.unpack(os.pread(fd, _INDEX.size, 0).ljust(_INDEX.size, b"\0"))
        frames[0] = copied  # this slot's readers use the main file alone, so nothing more may be copied into it
        marks = []
        for slot, frame in enumerate(frames):
            byte = capture.READER_BYTES[0] + slot
            if frame < last and (lock := capture.lock_on(fd, byte, 1)):
                readers = tuple(each.process.pid for each in scan.holders if _reads(each, path, byte))
                if readers or lock != capture.READER_BYTES:
                    marks.append(ReadMark(slot, frame, readers))
    return marks, last, 1 << 16 if size == 1 else size


def transactions(path: str, first: int, last: int, page_size: int) -> Iterator[int]:
    """Yields the bytes of each transaction in the WAL after frame `first`, up to frame `last`."""
    stride, begun = wal.FRAME_HEADER_SIZE + page_size, first
    with files.closing(open_regular(path + "-wal")) as fd:
        for frame in range(first, min(last, os.fstat(fd).st_size // stride)):
            if any(os.pread(fd, 4, wal.HEADER_SIZE + frame * stride + 4)):
                yield (frame + 1 - begun) * stride
                begun = frame + 1


def _is_connected(holder: Holder) -> bool:
    """Only SQLite has both the WAL open and the -shm mapped. A program that copies the files does not."""
    held = {(each.file[-4:], each.via) for each in holder.handles}
    return not holder.stale and {("-wal", "descriptor"), ("-shm", "mapping")} <= held


def _stays_lockless(path: str, holder: Holder) -> bool:
    """SQLite locks before it maps, and unmaps before it unlocks. But it can do either between two of our reads."""
    name = os.path.basename(os.path.realpath(path))
    needed = ((name, capture.SHARED_BYTES[0]), (name + "-shm", _IN_USE))
    for _ in range(_LOOKS):
        if not _is_connected(holder):
            return False
        if all(any(first <= byte <= last for first, last in _spans(holder, file)) for file, byte in needed):
            return False
        time.sleep(_BETWEEN_LOOKS)
        holder = Holder(holder.process, holders.handles_of(holder.process.pid, path))
    return True


def _reads(holder: Holder, path: str, byte: int) -> bool:
    with suppress(OSError):
        # Our own copies lock the first two slots as one span, and end by themselves.
        ours = (capture.READER_BYTES[0], sum(capture.READER_BYTES) - 1)
        spans = _spans(holder, os.path.basename(path) + "-shm")
        return any(first <= byte <= last and ((first, last) != ours or _is_connected(holder)) for first, last in spans)
    return False


def _spans(holder: Holder, file: str) -> Iterator[tuple[int, float]]:
    """Yields the first and last byte of each lock that the process has on the file."""
    pid = holder.process.pid
    for handle in (each for each in holder.handles if each.file == file):
        if handle.via == "lock":
            lines = [words for words, owner, on in holders.lock_table() if (owner, on[1]) == (pid, handle.inode)]
        else:
            lines = [] if handle.fd is None else _lock_lines(pid, handle.fd)
        for words in lines:
            if {"POSIX", "OFDLCK"} & set(words) and "->" not in words:
                yield int(words[-2]), float("inf") if words[-1] == "EOF" else int(words[-1])


def _lock_lines(pid: int | str, fd: int) -> list[list[str]]:
    with open(f"/proc/{pid}/fdinfo/{fd}") as info:
        return [line.split() for line in info if line.startswith("lock:")]


def _locks_are_shown(path: str) -> bool:
    """A FUSE server can keep the locks to itself."""
    return _kernel_shows_locks() and not disk.filesystem_type(os.path.dirname(path)).startswith("fuse")


@cache
def _kernel_shows_locks() -> bool:
    """Old kernels and some sandboxes list none, so try it with a lock of our own."""
    with suppress(OSError, AttributeError), files.closing(os.memfd_create("statedb")) as fd:
        fcntl.lockf(fd, fcntl.LOCK_SH)
        return bool(_lock_lines("self", fd))
    return False
