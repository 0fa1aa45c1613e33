"""One b-tree page: its header and its cells."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .record import MalformedRecord, storage_types, varint
from .sectors import marked

INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = 2, 5, 10, 13

_TABLE_KINDS = (TABLE_INTERIOR, TABLE_LEAF)
_MAX_PAYLOAD = 2**31 - 1
_CELL_HEAD = 18  # at most: two varints
_header_at = struct.Struct(">BHHHB").unpack_from
_freeblock_at = struct.Struct(">HH").unpack_from
_new = tuple.__new__  # skips the NamedTuple constructor, which takes as long as parsing a cell


class Cell(NamedTuple):
    offset: int
    end: int
    rowid: int
    child: int
    size: int  # of the whole payload
    start: int  # of the part of the payload that is on this page
    local: int
    overflow: int


class Node(NamedTuple):
    number: int
    data: bytes
    kind: int
    cells: list[Cell]
    right: int
    bad_offsets: list[int]  # of the cells that cannot be parsed
    sound: bool  # every cell parses and every byte is accounted for

    @property
    def is_leaf(self) -> bool:
        return self.kind >= INDEX_LEAF

    @property
    def is_table(self) -> bool:
        return self.kind in _TABLE_KINDS

    def local_payload(self, cell: Cell) -> bytes:
        return self.data[cell.start : cell.start + cell.local]


def u32(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "big")


def parse(data: bytes, number: int, usable: int) -> Node | None:
    """Parses a page as a b-tree node, or returns None. `data` is short if the file was truncated."""
    base = 100 if number == 1 else 0
    if len(data) < base + 12:
        return None
    kind, freeblock, count, content, fragments = _header_at(data, base)
    if kind not in (INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF):
        return None
    pointers = base + (8 if kind >= INDEX_LEAF else 12)
    floor = pointers + 2 * count
    content = content or 65536
    if not floor <= content <= usable or floor > len(data):
        return None
    offsets = struct.unpack_from(f">{count}H", data, pointers)
    unread = marked(data)
    if unread:
        places = range(pointers, floor, 2)
        offsets = tuple(each for at, each in zip(places, offsets) if _readable_to(at, at + 2, unread) == at + 2)
    cells = _cells(data, offsets, kind, content, usable)
    bad = sorted({*offsets} - {cell.offset for cell in cells}) if len(cells) < count else []
    sound = not bad and len(data) >= usable and _tiles(data, cells, freeblock, content, fragments, usable)
    if unread:
        readable = _as_far_as_read(data, cells, kind, unread)
        sound = sound and readable == cells and _readable_to(base, floor, unread) == floor
        # We know exactly which bytes are unreadable, so they cast no doubt on the neighbouring cells.
        cells, bad = (
            readable,
            [each for each in bad if _readable_to(each, each + _CELL_HEAD, unread) == each + _CELL_HEAD],
        )
    return _new(Node, (number, data, kind, cells, 0 if kind >= INDEX_LEAF else u32(data, base + 8), bad, sound))


def sound_table_leaf(data: bytes, number: int, usable: int) -> Node | None:
    """Parses only a page that begins as a leaf of a table, which is quick for a search through many pages."""
    node = parse(data, number, usable) if data[:1] == bytes([TABLE_LEAF]) else None
    return node if node and node.sound else None


def first_record(data: bytes, usable: int) -> tuple[type, ...] | None:
    """Returns the value types of a leaf's first readable record. This is much cheaper than parsing the page."""
    if len(data) < 12 or data[0] not in (INDEX_LEAF, TABLE_LEAF):
        return None
    for at in range(8, min(8 + 2 * (data[3] << 8 | data[4]), len(data) - 1), 2):
        for cell in _cells(data, (data[at] << 8 | data[at + 1],), data[0], 0, usable):
            try:
                return storage_types(data[cell.start : cell.start + cell.local], cell.size)
            except MalformedRecord:
                break
    return None


def carve(data: bytes, number: int, usable: int) -> Node:
    """Finds table rows anywhere in a page, without using the page's header or cell pointers."""
    cells = list(_records_in(data, usable))
    starts = {usable, *(cell.offset for cell in cells)}

    def followed_in_order(end: int) -> bool:
        """True if a cell or the page's end follows, directly or after a free block, give or take a fragment."""
        free = int.from_bytes(data[end + 2 : end + 4], "big")
        return any(end + skip + gap in starts for skip in (0, free) for gap in range(4))

    bad = [cell.end for cell in cells if not followed_in_order(cell.end)]
    return Node(number, data, TABLE_LEAF, _as_far_as_read(data, cells, TABLE_LEAF, marked(data)), 0, bad, False)


def _readable_to(start: int, end: int, unread: list[tuple[int, int]]) -> int:
    return next((max(start, low) for low, high in unread if low < end and start < high), end)


def _as_far_as_read(data: bytes, cells: list[Cell], kind: int, unread: list[tuple[int, int]]) -> list[Cell]:
    """Truncates a row at an unreadable sector, if its record header was read. Other such cells are dropped."""
    kept = []
    for cell in cells:
        readable = _readable_to(cell.offset, cell.end, unread) - cell.start
        if cell.start + readable == cell.end:
            kept.append(cell)
        elif kind == TABLE_LEAF and readable > 1 and varint(data, cell.start)[0] <= readable:
            kept.append(cell._replace(local=min(cell.local, readable), overflow=0))
    return kept


def _records_in(data: bytes, usable: int) -> Iterator[Cell]:
    offset, limit = 8, min(len(data.rstrip(b"\0")), usable - 3)
    while offset < limit:
        cell = next(iter(_cells(data, (offset,), TABLE_LEAF, 0, usable)), None) if 2 < data[offset] != 0x80 else None
        # Comparing the header's length with the payload's is cheap, and rules out most offsets.
        if cell and cell.start < len(data) and 2 < data[cell.start] <= cell.local:
            try:
                storage_types(data[cell.start : cell.start + cell.local], cell.size)
            except MalformedRecord:
                pass
            else:
                yield cell
                offset = cell.end
                continue
        offset += 1


def _cells(data: bytes, offsets: Iterable[int], kind: int, lowest: int, usable: int) -> list[Cell]:
    """Returns the cells that parse. This is the hottest loop of a recovery, so short varints are decoded inline."""
    has_child, has_payload, has_rowid = kind < INDEX_LEAF, kind != TABLE_INTERIOR, kind in _TABLE_KINDS
    most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    cells: list[Cell] = []
    child = rowid = size = 0
    for offset in offsets:
        at = offset
        try:
            if has_child:
                child, at = u32(data, at), at + 4
            if has_payload:
                size = data[at]
                if size < 0x80:
                    at += 1
                elif data[at + 1] < 0x80:
                    size, at = (size & 0x7F) << 7 | data[at + 1], at + 2
                else:
                    size, at = varint(data, at)
                if not 2 <= size <= _MAX_PAYLOAD:
                    continue
            if has_rowid:
                rowid, at = varint(data, at)
                if rowid >> 63:
                    rowid -= 1 << 64
        except IndexError:
            continue
        if size <= most:
            local, overflow, end = size, 0, at + size
            if end < offset + 4:
                end = offset + 4
        else:
            least = (usable - 12) * 32 // 255 - 23
            local = least + (size - least) % (usable - 4)
            if local > most:
                local = least
            end = at + local + 4
            overflow = u32(data, end - 4) if end <= len(data) else 0
        if offset >= lowest and end <= usable:
            cells.append(_new(Cell, (offset, end, rowid, child, size, at, local, overflow)))
    return cells


def _tiles(data: bytes, cells: list[Cell], freeblock: int, content: int, fragments: int, usable: int) -> bool:
    """Whether cells, free blocks and fragments fill the content area with no overlap."""
    spans = [cell[:2] for cell in cells]
    previous = content - 1
    while freeblock:
        if not previous < freeblock <= usable - 4:
            return False
        previous = freeblock
        freeblock, length = _freeblock_at(data, previous)
        spans.append((previous, previous + length))
    spans.sort()
    gaps, at = 0, content
    for start, end in spans:
        if start < at:
            return False
        gaps += start - at
        at = end
    return at <= usable and gaps + usable - at == fragments
