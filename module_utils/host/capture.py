"""A consistent view or copy of a database in use, without SQLite and without writing to it."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from ..errors import Busy, Unreadable
from ..sqlitefile import header, sectors, wal
from ..sqlitefile.pages import CONTENT, SIDECARS, PageFile, open_regular
from . import disk, files

T = TypeVar("T")

_PENDING_BYTE = (0x40000000, 1)  # a rollback-mode writer holds it while it waits for readers to leave
SHARED_BYTES = (0x40000002, 510)  # SQLite's shared lock: it keeps rollback-mode writers from the file
READER_BYTES = (123, 2)  # in -shm: blocks checkpoints and WAL resets, so the WAL only grows
_OFD_GET_LOCK, _OFD_SET_LOCK = 36, 37  # open file description locks: closing another descriptor keeps them
_LOCK = struct.Struct("hhqqi4x")
_PATIENCE = 20.0
_LONG_COPY = 256 << 20
# Hermes gives up an attempt to write after one second.
_WRITER_PATIENCE = 0.3
_TRIES_PAST_A_LOCK = 5
_CLOCK_TICK = 0.02  # two writes within it can leave a file with the same time


class _GaveWay(Exception):
    """The read was abandoned because a writer has waited long enough."""


class _Courtesy:
    """Called between the chunks of a long read. Aborts the read before a waiting writer would time out."""

    def __init__(self, fd: int) -> None:
        self._fd, self._nobody_waited_at = fd, time.monotonic()

    def __call__(self) -> None:
        if not _writer_waits(self._fd):
            self._nobody_waited_at = time.monotonic()
        elif time.monotonic() - self._nobody_waited_at > _WRITER_PATIENCE:
            raise _GaveWay


def frozen(path: str, read: Callable[[], T]) -> T:
    """Call `read`, which must be brief, while the main file cannot change. Writers in WAL mode carry on."""
    return yielding(path, lambda _: read())


def capture(path: str, copy: str, *, insist: bool = False, rescue: bool = True, patience: float | None = None) -> int:
    """Copies the database with its WAL or journal as of one commit, however damaged it is.

    Returns the number of unreadable bytes, which are marked in the copy. Without `rescue`, they are an error. In DELETE
    mode the copy blocks writers, so it yields to a waiting writer and starts again, unless `insist` is set.
    """

    # Hermes' WAL grows, or Hermes waits, for as long as the locks are held. Comparing is much quicker than writing.
    is_drafted = files.size(path) > _LONG_COPY and is_locked(path)
    if is_drafted:
        files.copy(path, copy, stage="copying", rescue=rescue)

    def copy_all(courtesy: Callable[[], None]) -> int:
        between = None if insist else courtesy
        if is_drafted:
            with files.closing(open_regular(path)) as fd:
                unread = files.refresh(fd, copy, between, rescue=rescue)
        else:
            unread = files.copy(path, copy, stage="copying", between=between, rescue=rescue)
        if unread and unread == os.path.getsize(copy):
            raise sectors.failure(path)  # the whole disk may be offline, and the file intact
        unread += _copy_sidecars(path, copy, rescue=rescue)
        return unread + _settle_log(path, copy, rescue) if files.exists(copy + "-wal") else unread

    return yielding(path, copy_all, patience)


def past_the_lock(path: str, copy: str) -> bool:
    """Copies a database that its program keeps locked. Returns True if no file changed meanwhile: the copy is then what
    a crash of that program would leave, which SQLite recovers from."""
    for _ in range(_TRIES_PAST_A_LOCK):
        before = fingerprints(path)
        time.sleep(_CLOCK_TICK)
        files.copy(path, copy)
        _copy_sidecars(path, copy, rescue=False)
        if fingerprints(path) == before:
            return True
    return False


def yielding(path: str, read: Callable[[Callable[[], None]], T], patience: float | None = None) -> T:
    """Like `frozen`, for a long read. `read` must often call the function that it is given, which interrupts it for a
    waiting writer. It is then called again."""
    patience = disk.patience(patience or _PATIENCE, path)
    deadline, attempts = time.monotonic() + patience, 0
    while True:
        pause = 0.02
        with _shared_locks(path) as fd:
            if fd is not None:
                attempts += 1
                before = fingerprint(path)
                try:
                    result = read(_Courtesy(fd))
                    # A first connection can arrive after we found no -shm to lock.
                    if fingerprint(path) == before:
                        return result
                except _GaveWay:
                    pause = 1.0
        if time.monotonic() > deadline and (attempts >= 3 or fd is None):
            raise Busy(f"{path} stayed locked or kept changing for {patience:.0f} s. Try again in a minute.")
        time.sleep(pause)


def open_live(path: str) -> PageFile:
    """Opens a database in use; call it inside `frozen`. A writer that overtakes our read of the WAL makes the WAL look
    damaged, so the read is repeated: only real damage is at the same place twice."""
    before = None
    while True:
        pages = PageFile(path)
        if not pages.log.damaged_frames or pages.log.valid == before:
            return pages
        before = pages.log.valid
        pages.close()


def fold(pages: PageFile, copy: str) -> None:
    """Applies the WAL or journal to a copy of the main file, so that the copy needs no sidecar."""
    if pages.overlay.page_count:
        write_pages(pages, sorted(number for number, offset in pages.overlay.offsets.items() if offset), copy)


def write_pages(pages: PageFile, numbers: Iterable[int], copy: str) -> None:
    with open(copy, "r+b") as file:
        for number in numbers:
            if number <= pages.count:
                file.seek((number - 1) * pages.page_size)
                file.write(pages.page(number))
        file.truncate(pages.count * pages.page_size)


def whole_copy(source: str, target: str) -> str:
    """Makes a copy that needs no sidecar. Nothing may be writing to the source."""
    with PageFile(source, log="valid") as pages:
        return copy_as_read(pages, target)


def copy_as_read(pages: PageFile, target: str) -> str:
    files.copy(pages.path, target)
    fold(pages, target)
    return target


def replace_copy(source: str, target: str) -> None:
    for suffix in SIDECARS:
        files.remove(target + suffix)
    os.rename(source, target)


def fingerprint(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def fingerprints(path: str) -> dict[str, list[int]]:
    """Returns the fingerprint of each file of the database that can hold rows, by its path."""
    found = {}
    for suffix in CONTENT:
        with suppress(FileNotFoundError, NotADirectoryError):
            found[path + suffix] = list(fingerprint(path + suffix))
    return found


def is_locked(path: str) -> bool:
    """True if any process has a lock on part of the file, or if that cannot be checked."""
    with suppress(OSError, Unreadable), open(open_regular(path), "rb") as file:
        return lock_on(file.fileno(), 0, 0) is not None
    return True


def lock_on(fd: int, start: int, length: int, against: int = fcntl.F_WRLCK) -> tuple[int, int] | None:
    """Returns the start and length of a lock that others have on these bytes, also from another container."""
    answer = fcntl.fcntl(fd, _OFD_GET_LOCK, _LOCK.pack(against, os.SEEK_SET, start, length, 0))
    kind, _, start, length, _ = _LOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else (start, length)


def keeps_readers_out(path: str, seconds: float) -> bool:
    """Whether a writer has the database to itself for all that time. Any other trouble is left for a read to meet."""
    deadline = time.monotonic() + seconds
    with suppress(OSError, Unreadable):
        while True:
            with _shared_locks(path) as fd:
                if fd is not None or time.monotonic() > deadline:
                    return fd is None
            time.sleep(0.02)
    return False


def _copy_sidecars(path: str, copy: str, *, rescue: bool) -> int:
    unread = 0
    for suffix in ("-wal", "-journal"):
        files.remove(copy + suffix)
        with suppress(FileNotFoundError):
            unread += files.copy(path + suffix, copy + suffix, rescue=rescue)
    return unread


def _settle_log(path: str, copy: str, rescue: bool) -> int:
    """Copies the WAL again if it looks damaged: a writer may have overtaken the first copy. Real damage remains."""
    with open(copy, "rb") as main, open(copy + "-wal", "rb") as sidecar:
        known = header.parse(main.read(108))
        log = wal.read(sidecar.fileno(), known.page_size if known else 0)
    if (log.damaged_frames or log.torn_commit) and not log.unread_frames:
        with suppress(FileNotFoundError):
            return files.copy(path + "-wal", copy + "-wal", limit=log.end, rescue=rescue)
    return 0


@contextmanager
def _shared_locks(path: str) -> Iterator[int | None]:
    """Takes a reader's locks. Yields the main file's descriptor, or None if a writer is in the way."""
    with ExitStack() as held:
        main = held.enter_context(files.closing(open_regular(path)))
        # Like SQLite's own readers, never overtake a writer that is already waiting.
        locked = not _writer_waits(main) and share(main, *SHARED_BYTES)
        with suppress(FileNotFoundError):
            index = held.enter_context(files.closing(open_regular(path + "-shm")))
            locked = locked and share(index, *READER_BYTES)
        yield main if locked else None


def share(fd: int, start: int, length: int) -> bool:
    try:
        fcntl.fcntl(fd, _OFD_SET_LOCK, _LOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, start, length, 0))
    except OSError as error:
        # If the filesystem has no working locks, rely on the fingerprint alone.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def _writer_waits(fd: int) -> bool:
    try:
        return lock_on(fd, *_PENDING_BYTE, fcntl.F_RDLCK) is not None
    except OSError:
        return False
