"""The write-ahead log: which frames are committed, and which of them can be believed."""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass, field

from .header import PAGE_SIZES

HEADER_SIZE = 32
FRAME_HEADER_SIZE = 24

_MAGIC = 0x377F0682  # the lowest bit gives the byte order of the checksums
_Sum = tuple[int, int]


@dataclass
class Overlay:
    """Newer versions of pages, as offsets into a sidecar. None marks a page whose version is lost."""

    page_size: int = 0
    page_count: int = 0
    offsets: dict[int, int | None] = field(default_factory=dict)


@dataclass
class Log:
    valid: Overlay = field(default_factory=Overlay)  # what SQLite would apply
    committed: Overlay = field(default_factory=Overlay)  # that, and the commits behind damaged frames
    superseded: list[tuple[int, int]] = field(default_factory=list)  # (page, offset), oldest first
    damaged_frames: int = 0
    hides_pages: bool = False  # a damaged frame does not even say which page it held
    torn_commit: bool = False  # the last commit fails its checksum: a crash or damage, who can say
    end: int = 0  # of the last frame that claims to be a commit


def checksum(data: bytes, seed: _Sum, order: str) -> _Sum:
    first, second = seed
    for one, two in struct.iter_unpack(order + "II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + two + first) & 0xFFFFFFFF
    return first, second


def read(fd: int, page_size: int = 0) -> Log:
    """Scan a log. `page_size` is the database's, for a log whose own header is gone."""
    log = Log()
    head = os.pread(fd, HEADER_SIZE + FRAME_HEADER_SIZE, 0)
    if len(head) < HEADER_SIZE + FRAME_HEADER_SIZE:
        return log
    magic, _, size = struct.unpack_from(">III", head)
    order = ">" if magic == _MAGIC | 1 else "<"
    running: _Sum = struct.unpack_from(">II", head, 24)
    salts = head[16:24]
    broken = 0
    if magic | 1 != _MAGIC | 1 or size not in PAGE_SIZES or checksum(head[:24], (0, 0), order) != running:
        if not page_size:
            return log
        # Each frame repeats the salts, and the first always belongs to the current run of the log.
        size, salts, broken = page_size, head[40:48], 1
        if not any(salts):
            salts = os.pread(fd, 8, HEADER_SIZE + FRAME_HEADER_SIZE + size + 8)
    log.valid.page_size = log.committed.page_size = size
    pending: list[tuple[int, int | None]] = []
    stride = FRAME_HEADER_SIZE + size
    for start in range(HEADER_SIZE, os.fstat(fd).st_size - stride + 1, stride):
        frame_header = os.pread(fd, FRAME_HEADER_SIZE, start)
        if len(frame_header) < FRAME_HEADER_SIZE:
            break
        page, commit = struct.unpack_from(">II", frame_header)
        seed, running = running, struct.unpack_from(">II", frame_header, 16)
        if frame_header[8:16] != salts or not page:
            pending.append((0, None))
            broken += 1
            continue
        content = os.pread(fd, size, start + FRAME_HEADER_SIZE).ljust(size, b"\0")
        good = checksum(frame_header[:8] + content, seed, order) == running
        # A frame's checksum starts from the one before it. With that gone, the page speaks for itself.
        unchained = bool(pending and not pending[-1][0]) or (start == HEADER_SIZE and bool(broken))
        pending.append((page, start + FRAME_HEADER_SIZE if good or unchained else None))
        broken += not good
        if commit:
            log.end, log.torn_commit = start + stride, not good
            if good:
                _commit(log, pending, commit, broken)
                pending = []
    return log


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
