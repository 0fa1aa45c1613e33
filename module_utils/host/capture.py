"""A consistent view or copy of a database in use, without SQLite and without writing to it."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from ..errors import Busy
from ..sqlitefile import header, wal
from ..sqlitefile.pages import PageFile, open_regular
from . import files

T = TypeVar("T")

_SHARED_BYTES = (0x40000002, 510)  # SQLite's shared lock: it keeps rollback-mode writers from the file
_READER_BYTES = (123, 2)  # in -shm: no checkpoint and no restart of the log, so the log only grows
_OFD_SET_LOCK = 37  # a lock that belongs to its descriptor, and outlives the closing of others
_PATIENCE = 20.0


def frozen(path: str, read: Callable[[], T]) -> T:
    """Call `read` while the main file cannot change. Writers in WAL mode carry on meanwhile."""
    deadline, attempts = time.monotonic() + _PATIENCE, 0
    while True:
        with _shared_locks(path) as locked:
            if locked:
                attempts += 1
                before = fingerprint(path)
                result = read()
                # A first connection can arrive after we found no -shm to lock.
                if fingerprint(path) == before:
                    return result
        if time.monotonic() > deadline and (attempts >= 3 or not locked):
            raise Busy(f"{path} stayed locked or kept changing for {_PATIENCE:.0f} s. Try again in a minute.")
        time.sleep(0.02)


def capture(path: str, copy: str) -> None:
    """Copy the database with its WAL or journal, as of one commit. Works whatever its damage."""

    def copy_all() -> None:
        files.copy(path, copy, stage="copying")
        for suffix in ("-wal", "-journal"):
            files.remove(copy + suffix)
            with suppress(FileNotFoundError):
                files.copy(path + suffix, copy + suffix)
        if os.path.exists(copy + "-wal"):
            _settle_log(path, copy)

    frozen(path, copy_all)


def open_live(path: str) -> PageFile:
    """For use inside `frozen`. A writer that overtakes our reading of the WAL leaves what looks like
    damage, but only real damage is at the same place twice."""
    before = None
    while True:
        pages = PageFile(path)
        if not pages.log.damaged_frames or pages.log.valid == before:
            return pages
        before = pages.log.valid
        pages.close()


def fold(pages: PageFile, copy: str) -> None:
    """Make a copy of the main file whole by itself, by writing into it what the WAL or journal holds."""
    if not pages.overlay.page_count:
        return
    with open(copy, "r+b") as file:
        for number, offset in sorted(pages.overlay.offsets.items()):
            if offset and number <= pages.count:
                file.seek((number - 1) * pages.page_size)
                file.write(pages.page(number))
        file.truncate(pages.count * pages.page_size)


def fingerprint(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _settle_log(path: str, copy: str) -> None:
    """A writer that overtakes our copying leaves what looks like damage. Real damage stays put."""
    with open(copy, "rb") as main, open(copy + "-wal", "rb") as sidecar:
        known = header.parse(main.read(108))
        log = wal.read(sidecar.fileno(), known.page_size if known else 0)
    if log.damaged_frames or log.torn_commit:
        with suppress(FileNotFoundError):
            files.copy(path + "-wal", copy + "-wal", limit=log.end)


@contextmanager
def _shared_locks(path: str) -> Iterator[bool]:
    with ExitStack() as held:
        locked = True
        for name, (start, length) in ((path, _SHARED_BYTES), (path + "-shm", _READER_BYTES)):
            if name != path and not os.path.exists(name):
                continue
            try:
                fd = open_regular(name)
            except FileNotFoundError:
                if name == path:
                    raise
                continue
            held.callback(os.close, fd)
            try:
                fcntl.fcntl(fd, _OFD_SET_LOCK, struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, length, 0))
            except OSError as error:
                # Where locks do not work at all, the fingerprint alone has to do.
                locked = locked and error.errno not in (errno.EAGAIN, errno.EACCES)
        yield locked
