"""A database as numbered pages: the main file, with its WAL or journal applied."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import compress

from ..errors import StatedbError, Unreadable
from . import btree, header, journal, sectors, wal
from .leaves import PageSet

SIDECARS = ("-wal", "-shm", "-journal")
CONTENT = ("", "-wal", "-journal")  # the files that can hold rows

_LOCK_BYTE = 1 << 30
_STRETCH = 1 << 17
_SIGNATURES = {
    b"\x1f\x8b": "a gzip archive inside an archive",
    b"PK\x03\x04": "a zip archive inside an archive",
    b"\x37\x7f\x06": "a write-ahead log; name the database beside it",
    b"\xd9\xd5\x05\xf9": "a rollback journal; name the database beside it",
    b"\x28\xb5\x2f\xfd": "a zstd archive; unpack it first",
    b"\xfd7zXZ": "an xz archive; unpack it first",
    b"BZh": "a bzip2 archive; unpack it first",
    b"PRAGMA ": "an SQL dump; load it with sqlite3 first",
    b"BEGIN ": "an SQL dump; load it with sqlite3 first",
}


def open_regular(path: str) -> int:
    """Open for reading, without hanging on a pipe or a device."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Unreadable(f"{path} is not a regular file. Name the database itself, such as state.db.")
    return os.open(path, os.O_RDONLY)


def needs_its_wal(path: str, fd: int) -> bool:
    """`fd` is the main file of a database that nothing is writing to."""
    with suppress(FileNotFoundError), open(open_regular(path + "-wal"), "rb") as log:
        return not wal.is_checkpointed(log.fileno(), fd)
    return False


class PageFile(AbstractContextManager["PageFile"]):
    """Reads with pread alone, so it never changes a file or creates a sidecar.

    Pass `fd` if the main file is already open: under a lease, opening it again would block. `log` chooses how much of
    the WAL applies: all that is `committed`, only what SQLite finds `valid`, or `none`. With `sidecars_of`, the
    sidecars of that path apply instead of the file's own.
    """

    def __init__(self, path: str, *, fd: int | None = None, log: str = "committed", sidecars_of: str = "") -> None:
        self.path, self._sidecars_of = path, sidecars_of or path
        with ExitStack() as self._files:
            self._main = self._own(open_regular(path)) if fd is None else fd
            self._sidecar = -1
            self.log = wal.Log()
            self.overlay = wal.Overlay()
            self.foreign_sidecar = self.journal_has_gaps = False
            self.unread: dict[int, int] = {}  # page number -> bytes that could not be read
            self._was_read = bytearray()
            own = header.read(self._main)
            self._read_sidecars(own, log)
            self.page_size = self.overlay.page_size or (own.page_size if own else 0)
            if not self.page_size:
                raise Unreadable(f"{path} is {self._describe()}.")
            self._file_pages = -(-os.fstat(self._main).st_size // self.page_size)
            newer = header.parse(self.page(1)) if 1 in self.overlay.offsets else None
            if newer and newer.page_size != self.page_size:
                newer = None
            self.header = newer or own or header.FileHeader(self.page_size)
            self.usable = self.page_size - self.header.reserved
            self.claimed_count = self.overlay.page_count or self.header.page_count
            # Each page above the file's end has a frame, so no sidecar can add more pages than that.
            supplied = self._file_pages + len(self.overlay.offsets) + self.log.damaged_frames
            highest = max(self._file_pages, min(max(self.overlay.offsets, default=0), supplied + 65536))
            self.count = min(highest, self.overlay.page_count or highest)
            self._was_read = bytearray(self.count + 1)
            self._files = self._files.pop_all()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    @property
    def truncated(self) -> bool:
        # SQLite never looks at what lies past the size in the header.
        last = self.claimed_count or self.count
        return last > self.count or 0 < len(self.page(last)) < self.page_size

    def page(self, number: int) -> bytes:
        """Returns a page's bytes: short if the file is truncated, empty if the page is gone, marked if unreadable."""
        if number in self.overlay.offsets:
            offset = self.overlay.offsets[number]
            data = sectors.read(self._sidecar, self.page_size, offset) if offset else b""
        else:
            data = self._main_page(number)
        if isinstance(data, sectors.Rescued):
            self._note_unread(number, data.unread)
        if 0 < number < len(self._was_read):
            self._was_read[number] = True
        return data

    def node(self, number: int) -> btree.Node | None:
        return btree.parse(self.page(number), number, self.usable) if 0 < number <= self.count else None

    def nodes(self, numbers: Iterable[int]) -> Iterator[btree.Node]:
        """Leaves out the pages that are no node."""
        return filter(None, map(self.node, numbers))

    def unlike(self, other: PageFile) -> PageSet:
        """Returns the pages that differ between the two files. Long identical stretches are skipped whole."""
        count = max(self.count, other.count)
        found, stretch = PageSet(count), max(1, _STRETCH // self.page_size)
        overlaid = {(number - 1) // stretch for each in (self, other) for number in each.overlay.offsets}
        for place, first in enumerate(range(1, count + 1, stretch)):
            ours, theirs = (each._stretch(first, stretch) for each in (self, other))
            numbers = range(first, min(first + stretch, count + 1))
            if ours is None or theirs is None or place in overlaid or self.page_size != other.page_size:
                found.update(number for number in numbers if self.page(number) != other.page(number))
            elif ours != theirs:
                size = self.page_size
                starts = zip(numbers, range(0, len(ours), size))
                found.update(number for number, at in starts if ours[at : at + size] != theirs[at : at + size])
        return found

    def extents_read(self) -> list[tuple[int, int]]:
        """Returns the start and length of the first page, and of each that has been read."""
        numbers = {1, *compress(range(len(self._was_read)), self._was_read)}
        return [((number - 1) * self.page_size, self.page_size) for number in sorted(numbers)]

    def earlier_versions(self) -> list[tuple[int, int, int]]:
        """(page, descriptor, offset) of the page versions that the WAL has replaced, newest first."""
        frames = [(page, self._sidecar, offset) for page, offset in reversed(self.log.superseded)]
        under = (page for page in self.log.committed.offsets if page <= self._file_pages)
        return frames + [(page, self._main, (page - 1) * self.page_size) for page in under]

    def leftovers(self) -> Iterator[tuple[int, bytes]]:
        """Yields the pages that no state of the database uses: past its end, and in frames from before a WAL reset."""
        yield from self.past_the_end()
        if self.log.committed.page_count:
            yield from wal.earlier_runs(self._sidecar, self.page_size)

    def past_the_end(self) -> Iterator[tuple[int, bytes]]:
        """Yields the main file's pages beyond the size that its WAL or journal states."""
        for number in range(self.count + 1, self._file_pages + 1):
            yield number, self._main_page(number)

    def version(self, place: tuple[int, int, int]) -> bytes:
        return sectors.read(place[1], self.page_size, place[2])

    def is_bookkeeping(self, number: int) -> bool:
        """Whether this is the lock-byte page or a pointer map: pages that no tree or list names."""
        lock_page = _LOCK_BYTE // self.page_size + 1
        if number == lock_page:
            return True
        if not self.header.auto_vacuum or number < 2:
            return False
        map_page = number - (number - 2) % (self.usable // 5 + 1)
        return number == map_page + (map_page == lock_page)

    def _own(self, fd: int) -> int:
        self._files.callback(os.close, fd)
        return fd

    def _main_page(self, number: int) -> bytes:
        if not 0 < number <= self._file_pages:
            return b""
        return sectors.read(self._main, self.page_size, (number - 1) * self.page_size)

    def _stretch(self, first: int, count: int) -> bytes | None:
        data = sectors.read(self._main, count * self.page_size, (first - 1) * self.page_size)
        return data if len(data) == count * self.page_size and not sectors.unread_in(data) else None

    def _note_unread(self, number: int, unread: int) -> None:
        """Fails if a page that was readable no longer is. It was counted as whole, so rows would be lost silently."""
        was_read = number < len(self._was_read) and self._was_read[number]
        was_summed = number in self.log.committed.offsets and not self.log.unread_frames
        if (was_read or was_summed) and unread > self.unread.get(number, 0):
            raise StatedbError(
                f"Page {number} of {self.path} became unreadable during the work, so its disk is failing. "
                "Run this again.",
                code="io_error",
            )
        self.unread[number] = unread

    def _read_sidecars(self, own: header.FileHeader | None, log: str) -> None:
        for suffix in ("-journal", "-wal") if log != "none" else ("-journal",):
            try:
                fd = self._own(open_regular(self._sidecars_of + suffix))
            except FileNotFoundError:
                continue
            if suffix == "-wal":
                self.log = wal.read(fd, own.page_size if own else 0)
                overlay = self.log.valid if log == "valid" else self.log.committed
            else:
                overlay = journal.read(fd)
                self.journal_has_gaps = overlay.has_gaps
            if not overlay.page_count:
                continue
            # Only a journal can undo a change of page size.
            if own and own.page_size != overlay.page_size and 1 not in (overlay.offsets if suffix != "-wal" else ()):
                self.foreign_sidecar, self.log = True, wal.Log()
                continue
            self._sidecar, self.overlay = fd, overlay
            return

    def _describe(self) -> str:
        start = sectors.read(self._main, 1 << 20, 0)
        if not start:
            return "empty"
        if sectors.unread_in(start) == len(start):
            raise sectors.failure(self.path)  # the whole disk may be offline, and the file intact
        if not any(start):
            return "filled with zeros: no database page is left in it"
        for signature, kind in _SIGNATURES.items():
            if start.startswith(signature):
                return f"no database but {kind}"
        return "not a SQLite database: no page of one was found in it (is it encrypted, or another file?)"
