"""Reads the database header, or infers one from the pages if it is destroyed."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from . import btree, sectors
from .btree import u32
from .record import MalformedRecord, serial_types, width

MAGIC = b"SQLite format 3\0"
PAGE_SIZES = tuple(2**power for power in range(9, 17))
ENCODINGS = {1: "utf-8", 2: "utf-16-le", 3: "utf-16-be"}

_SAMPLES = 64
_VOTES = 16
_SCHEMA_DEPTH = 4


@dataclass(frozen=True)
class FileHeader:
    page_size: int
    encoding: str = "utf-8"
    reserved: int = 0
    page_count: int = 0  # 0 if the header has no valid count
    freelist: int = 0
    free_count: int = 0
    auto_vacuum: int = 0
    wal_mode: bool = False
    user_version: int = 0
    application_id: int = 0
    written_by: int = 0  # the last SQLite that wrote the first page, such as 3040001
    intact: bool = False
    guessed: bool = True  # only the page size, reserved bytes, encoding and auto_vacuum are known


def parse(data: bytes) -> FileHeader | None:
    """Returns the header's fields if they are plausible, even if the magic string is destroyed."""
    if len(data) < 100:
        return None
    size = int.from_bytes(data[16:18], "big")
    size = 65536 if size == 1 else size
    encoding = u32(data, 56)
    # A database with no table yet has no encoding and no schema format.
    fresh = encoding == 0 and data[100:105] == b"\x0d\0\0\0\0"
    if size not in PAGE_SIZES or data[21:24] != b"\x40\x20\x20" or size - data[20] < 480:
        return None
    if encoding not in ENCODINGS and not fresh:
        return None
    return FileHeader(
        page_size=size,
        encoding=ENCODINGS.get(encoding, "utf-8"),
        reserved=data[20],
        page_count=u32(data, 28) if data[24:28] == data[92:96] else 0,
        freelist=u32(data, 32),
        free_count=u32(data, 36),
        auto_vacuum=(2 if u32(data, 64) else 1) if u32(data, 52) else 0,
        wal_mode=data[19] == 2,
        user_version=int.from_bytes(data[60:64], "big", signed=True),
        application_id=int.from_bytes(data[68:72], "big", signed=True),
        written_by=u32(data, 96),
        intact=data[:16] == MAGIC and data[18] in (1, 2) and data[19] in (1, 2) and u32(data, 44) <= 4,
        guessed=False,
    )


def read(fd: int) -> FileHeader | None:
    """Returns the file's header if its pages confirm it, else one inferred from the pages, else None."""
    header = parse(sectors.read(fd, 108, 0))
    if header and any(_sound_pages(fd, header.page_size, header.reserved)):
        encoding = _encoding_of_schema(fd, header) or header.encoding
        return header if encoding == header.encoding else replace(header, encoding=encoding, intact=False)
    # A wrong page size finds no sound page, since no page's bytes then add up.
    found, size, reserved = max(
        (len(list(islice(_sound_pages(fd, size, reserved), _VOTES))), size, reserved)
        for size in PAGE_SIZES
        for reserved in _likely_reserves(fd, size)
    )
    if not found:
        return header
    has_map = sectors.read(fd, 5, size) == b"\x01\0\0\0\0"
    return FileHeader(size, _infer_encoding(fd, size, reserved), reserved, auto_vacuum=int(has_map))


def _encoding_of_schema(fd: int, header: FileHeader) -> str | None:
    """Detects the encoding from the first schema entry, which begins with the word "table"."""
    size, number = header.page_size, 1
    for _ in range(_SCHEMA_DEPTH):
        node = (
            btree.parse(sectors.read(fd, size, (number - 1) * size), number, size - header.reserved) if number else None
        )
        if not node or not node.sound or not node.cells:
            break
        if node.is_leaf:
            payload = node.local_payload(node.cells[0])
            return next(
                (each for each in ENCODINGS.values() if payload.startswith("table".encode(each), payload[0])), None
            )
        number = node.cells[0].child
    return None


def _likely_reserves(fd: int, size: int) -> set[int]:
    """Pages fill from their end, so on most of them the last cell ends where the reserved bytes begin."""
    ends = (max(cell.end for cell in node.cells) for node in islice(_nodes(fd, size, 0), _SAMPLES) if node.cells)
    votes = Counter(size - end for end in ends if size - end < 256 and end >= 480)
    return {0, *(reserved for reserved, _ in votes.most_common(3))}


def _sound_pages(fd: int, size: int, reserved: int) -> Iterator[btree.Node]:
    return (node for node in _nodes(fd, size, reserved) if node.sound)


def _nodes(fd: int, size: int, reserved: int) -> Iterator[btree.Node]:
    """B-tree pages from the file's start, then from all over it."""
    count = os.fstat(fd).st_size // size
    spread = range(_SAMPLES, count, max(1, count // (8 * _SAMPLES)))
    for index in (*range(min(count, _SAMPLES)), *spread):
        node = btree.parse(sectors.read(fd, size, index * size), index + 1, size - reserved)
        if node:
            yield node


def _infer_encoding(fd: int, size: int, reserved: int) -> str:
    """Infers the encoding from stored text. ASCII in UTF-16 has a zero in every other byte, which shows the order."""
    votes = dict.fromkeys(ENCODINGS.values(), 0)
    for node in islice(_sound_pages(fd, size, reserved), _SAMPLES):
        if node.is_leaf:
            for cell in node.cells[:8]:
                with suppress(MalformedRecord):
                    payload = node.local_payload(cell)
                    types, at = serial_types(payload)
                    for serial in types:
                        pair = payload[at : at + 2]
                        if serial >= 17 and serial & 1 and len(pair) == 2:
                            votes["utf-8" if all(pair) else "utf-16-le" if pair[0] else "utf-16-be"] += 1
                        at += width(serial)
    return max(votes, key=votes.__getitem__)
