"""The write-ahead log: which frames are committed, and which of them can be trusted."""

from __future__ import annotations

import os
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import sectors
from .header import PAGE_SIZES

HEADER_SIZE = 32
FRAME_HEADER_SIZE = 24

_MAGIC = 0x377F0682  # the lowest bit gives the byte order of the checksums
_HEAD_SEARCHED = 1 << 18


@dataclass
class Overlay:
    """Newer versions of pages, as offsets into a sidecar. None marks a page whose version is lost."""

    page_size: int = 0
    page_count: int = 0
    offsets: dict[int, int | None] = field(default_factory=dict)
    has_gaps: bool = False  # part of a journal could not be read, so it may have more to undo


@dataclass
class Log:
    valid: Overlay = field(default_factory=Overlay)  # what SQLite would apply
    committed: Overlay = field(default_factory=Overlay)  # `valid`, plus the commits after damaged frames
    superseded: list[tuple[int, int]] = field(default_factory=list)  # (page, offset), oldest first
    damaged_frames: int = 0
    last_gap: int = 0  # the offset of the last damaged frame that a commit follows
    hides_pages: bool = False  # a damaged frame does not even say which page it held
    torn_commit: bool = False  # the log ends in an incomplete frame, from either a crash or damage
    end: int = 0  # the end offset of the last frame that claims to be a commit
    unread_frames: int = 0  # frames that may matter and have an unreadable sector


class _Frames:
    """Checks frames a batch at a time. Each one's checksum starts from the one that is stored before it."""

    def __init__(self, fd: int, page_size: int, order: str, batch: int = 0) -> None:
        self._fd, self._order, self._stride = fd, order, FRAME_HEADER_SIZE + page_size
        self._batch = batch or max(8, (2 << 20) // page_size)
        self._known: dict[tuple[int, bytes, bytes], bool] = {}

    def sums_up(self, start: int, seed: bytes, frame_header: bytes) -> bool:
        # A writer can change a frame after its batch was read. The frame is then not in the cache, and is read again.
        if (start, seed, frame_header) not in self._known:
            self._read(start, seed)
        return self._known.get((start, seed, frame_header), False)

    def _read(self, start: int, seed: bytes) -> None:
        data = sectors.read(self._fd, self._batch * self._stride, start)
        places = range(0, len(data) - self._stride + 1, self._stride)
        headers = [data[at : at + FRAME_HEADER_SIZE] for at in places]
        seeds = [seed, *(header[16:] for header in headers)][: len(headers)]
        summed = b"".join(data[at : at + 8] + data[at + FRAME_HEADER_SIZE : at + self._stride] for at in places)
        sums = checksums(summed, self._stride - 16, b"".join(seeds), self._order)
        self._known = {
            (start + at, seeds[n], headers[n]): sums[8 * n : 8 * n + 8] == headers[n][16:]
            for n, at in enumerate(places)
        }


def read(fd: int, page_size: int = 0) -> Log:
    """Scan a log. `page_size` is the database's, for a log whose own header is gone."""
    log = Log()
    head = sectors.read(fd, HEADER_SIZE + FRAME_HEADER_SIZE, 0)
    if len(head) < HEADER_SIZE + FRAME_HEADER_SIZE:
        return log
    magic, _, size = struct.unpack_from(">III", head)
    order = ">" if magic == _MAGIC | 1 else "<"
    running = head[24:32]
    salts = head[16:24]
    broken = gap = 0
    if magic | 1 != _MAGIC | 1 or size not in PAGE_SIZES or checksums(head[:24], 24, bytes(8), order) != running:
        size, broken = page_size, 1
        salts, order = _generation(fd, size) if size else (b"", order)
        if not salts:
            log.torn_commit, log.end = True, os.fstat(fd).st_size
            log.unread_frames = int(sectors.MARK in head)
            return log
    log.valid.page_size = log.committed.page_size = size
    pending: list[tuple[int, int | None]] = []
    stride = FRAME_HEADER_SIZE + size
    # A frame's checksum starts from the previous frame's. If that is lost, the page is accepted unverified.
    chained, frames = not broken, _Frames(fd, size, order)
    for start in range(HEADER_SIZE, os.fstat(fd).st_size - stride + 1, stride):
        frame_header = sectors.read(fd, FRAME_HEADER_SIZE, start).ljust(FRAME_HEADER_SIZE, b"\0")
        page, commit = struct.unpack_from(">II", frame_header)
        seed, running = running, frame_header[16:]
        ours = frame_header[8:16] == salts
        # The salts are not checksummed, so a frame that continues the chain belongs to this log whatever its salts.
        good = (ours or chained) and frames.sums_up(start, seed, frame_header)
        if not (good and ours):
            broken, gap = broken + 1, start
        if sectors.MARK in frame_header[:16]:
            page = 0
            if chained or start == HEADER_SIZE:
                log.end, log.torn_commit = start + stride, True
        # A frame with an unreadable sector cannot be verified. The readable rest of its page is used anyway.
        may_matter = not good and (ours or not page)
        unread = may_matter and bool(seed == sectors.MARK or sectors.marked(sectors.read(fd, stride, start)))
        log.unread_frames += unread
        if not page or not (ours or good):
            # A large transaction leaves out salts and checksums until it commits.
            unfinished = page and not any(frame_header[4:])
            if chained and not unfinished and not _is_left_over(fd, start, stride, salts):
                log.end, log.torn_commit = start + stride, True
            pending.append((0, None))
            chained = False
            continue
        pending.append((page, start + FRAME_HEADER_SIZE if good or unread or not chained else None))
        chained = True
        if commit:
            log.end, log.torn_commit = start + stride, not good
            if good or unread:
                _commit(log, pending, commit, broken)
                pending, log.last_gap = [], gap
    return log


def is_checkpointed(fd: int, main: int) -> bool:
    """Whether the main file has the last version of every page in the log, which then adds nothing to it. This is much
    quicker than the checksums, and a merge of Hermes' search indexes leaves a log a third as long as the store."""
    head = sectors.read(fd, HEADER_SIZE, 0).ljust(HEADER_SIZE, b"\0")
    magic, _, size = struct.unpack_from(">III", head)
    order, salts, stride = ">" if magic == _MAGIC | 1 else "<", head[16:24], FRAME_HEADER_SIZE + size
    if magic | 1 != _MAGIC | 1 or size not in PAGE_SIZES or checksums(head[:24], 24, bytes(8), order) != head[24:]:
        return False
    starts = range(HEADER_SIZE, os.fstat(fd).st_size - stride + 1, stride)
    count = next((at for at in range(len(starts), 0, -1) if sectors.read(fd, 8, starts[at - 1] + 8) == salts), 0)
    if not count or (count < len(starts) and not _is_left_over(fd, starts[count], stride, salts)):
        return False
    page_count, seen = int.from_bytes(sectors.read(fd, 4, starts[count - 1] + 4), "big"), set()
    if not page_count or page_count * size != os.fstat(main).st_size:
        return False
    for start in reversed(starts[:count]):
        frame = sectors.read(fd, stride, start)
        page = int.from_bytes(frame[:4], "big")
        if frame[8:16] != salts or not page or sectors.unread_in(frame):
            return False
        if page <= page_count and page not in seen:
            seen.add(page)
            if frame[FRAME_HEADER_SIZE:] != sectors.read(main, size, (page - 1) * size):
                return False
    return True


def earlier_runs(fd: int, page_size: int) -> Iterator[tuple[int, bytes]]:
    """Yields the pages in frames from before the WAL's last reset that have not been overwritten yet."""
    salts, stride = sectors.read(fd, 8, 16), FRAME_HEADER_SIZE + page_size
    for start in reversed(range(HEADER_SIZE, os.fstat(fd).st_size - stride + 1, stride)):
        frame = sectors.read(fd, stride, start)
        if any(frame[8:16]) and frame[8:16] != salts:
            yield int.from_bytes(frame[:4], "big"), frame[FRAME_HEADER_SIZE:]


def _generation(fd: int, size: int) -> tuple[bytes, str]:
    """Returns the salts and byte order of a log that lost its header, from its first frame that continues a chain."""
    stride = FRAME_HEADER_SIZE + size
    for start in range(HEADER_SIZE + stride, min(os.fstat(fd).st_size - stride + 1, _HEAD_SEARCHED), stride):
        before, own = (
            sectors.read(fd, FRAME_HEADER_SIZE, at).ljust(FRAME_HEADER_SIZE, b"\0") for at in (start - stride, start)
        )
        if any(own) and before[8:16] == own[8:16]:
            for order in "<>":
                if _Frames(fd, size, order, 1).sums_up(start, before[16:], own):
                    return own[8:16], order
    return b"", "<"


def _is_left_over(fd: int, start: int, stride: int, salts: bytes) -> bool:
    """True if a frame is left over from before a WAL reset, which is normal at the log's end, and not destroyed."""
    theirs = sectors.read(fd, 8, start + 8)
    restarts_since = (int.from_bytes(salts[:4], "big") - int.from_bytes(theirs[:4], "big")) % 2**32
    return any(theirs) and (0 < restarts_since < 2**20 or theirs == sectors.read(fd, 8, start + stride + 8))


def _commit(log: Log, frames: list[tuple[int, int | None]], page_count: int, broken: int) -> None:
    log.damaged_frames = broken
    log.committed.page_count = page_count
    for page, offset in frames:
        if not page:
            log.hides_pages = True
            continue
        earlier = log.committed.offsets.get(page)
        if earlier:
            log.superseded.append((page, earlier))
        log.committed.offsets[page] = offset
    if not broken:
        log.valid.page_count = page_count
        log.valid.offsets.update(frames)


def checksums(blocks: bytes, length: int, seeds: bytes, order: str) -> bytes:
    """Returns eight bytes for each block of this `length`, as a WAL stores them. `seeds` also has eight per block.

    The checksum takes a step for every eight bytes, which is slow in Python. So each block gets a 64-bit lane in one
    long integer, and each step advances all the lanes.
    """
    count, steps = len(blocks) // length, length // 8
    low = int.from_bytes((b"\xff" * 4 + bytes(4)) * count, "little")
    pairs = memoryview(_swapped(blocks) if order == ">" else blocks).cast("Q")
    lanes = int.from_bytes(_swapped(seeds), "little")
    first, second = lanes & low, lanes >> 32 & low
    for step in range(steps):
        lanes = int.from_bytes(pairs[step::steps].tobytes(), "little")
        first = (first + (lanes & low) + second) & low
        second = (second + (lanes >> 32 & low) + first) & low
    return _swapped((first | second << 32).to_bytes(8 * count, "little"))


def _swapped(words: bytes) -> bytes:
    turned = array("I", words)
    turned.byteswap()
    return turned.tobytes()
