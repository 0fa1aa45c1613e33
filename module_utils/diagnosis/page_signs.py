"""Looks at one page that is not as SQLite writes pages, and says what happened to it."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator

from ..sqlitefile import btree, header, sectors, wal
from ..sqlitefile.btree import TABLE_INTERIOR, Cell, Node, u32
from ..sqlitefile.pages import PageFile
from ..sqlitefile.record import MalformedRecord, storage_types
from . import byte_signs
from .byte_signs import Clue
from .formats import MISPLACED_PAGE, UNKNOWN, UNREADABLE_SECTORS

_FILE_HEADER, _NODE_HEADER, _CELL_HEAD = 100, 12, 6
_CELLS_HIT_BY_A_BIT = 3
_SPOTS = 8
_KINDS = (btree.INDEX_INTERIOR, TABLE_INTERIOR, btree.INDEX_LEAF, btree.TABLE_LEAF)
_WAL_MAGIC = b"\x37\x7f\x06"
_UNREAD = "has sectors that the disk could not read"


def of_page(pages: PageFile, number: int) -> Clue | None:
    """None if the page is well formed by itself, or is not there."""
    return _of_data(pages, number, pages.page(number))


def _of_data(pages: PageFile, number: int, data: bytes) -> Clue | None:
    if sectors.marked(data):
        return Clue(UNREADABLE_SECTORS, number, _UNREAD)
    if len(data) < pages.page_size:
        return None
    if number == 1 and not pages.header.intact:
        return _of_header(pages, data)
    if number > 1 and data.startswith(header.MAGIC):
        return Clue(MISPLACED_PAGE, number, "holds the first page of a database")
    base = _FILE_HEADER if number == 1 else 0
    node = btree.parse(data, number, pages.usable)
    spots = _spots(node) if node else []
    if node and node.sound and not spots:
        return None
    # Zeros may also begin within the header. Only an empty page has no pointer to a cell behind that.
    is_begun = not node and data[base] in _KINDS and not any(data[base + 7 : base + 2 * _NODE_HEADER - 4])
    if is_begun or not any(data[base : base + _NODE_HEADER]):
        return byte_signs.zeros(number)
    if node and (sign := _of_lost_cells(node, spots)):
        return sign
    if _is_mended_by_a_bit(data, number, pages.usable, node, spots):
        return byte_signs.flipped(number)
    if node:
        signs = (byte_signs.written_over(data, at, number) for at in _structures(node, spots) if at < pages.usable)
        return next(filter(None, signs), Clue(UNKNOWN, number, "has broken cells, in no known pattern"))
    # An overflow page and a page of the freelist begin with the number of the next.
    link = u32(data, base)
    if link <= pages.count:
        return None
    if link ^ 1 << link.bit_length() - 1 <= pages.count and not byte_signs.is_noise(data[base:]):
        return byte_signs.flipped(number)
    return byte_signs.written_over(data, base, number) or byte_signs.written_from(data[base:], number)


def of_wal(pages: PageFile) -> Clue | None:
    """Looks at the WAL's header, and at the last damaged frame that a commit follows. A frame also fails its check if
    the header of the one before it is lost."""
    stride, last = wal.FRAME_HEADER_SIZE + pages.page_size, pages.log.last_gap
    with open(pages.path + "-wal", "rb") as file:
        head = sectors.read(file.fileno(), stride, 0)
        frames = [sectors.read(file.fileno(), stride, at) for at in (last, last - stride) if at >= wal.HEADER_SIZE]
    if any(map(sectors.marked, (head, *frames))):
        return Clue(UNREADABLE_SECTORS, 0, _UNREAD)
    if not head.startswith(_WAL_MAGIC):
        return byte_signs.flipped(0) if _is_near(head[:3], _WAL_MAGIC) else byte_signs.written_from(head, 0)
    for frame in (each for each in frames if each[8:16] != head[16:24]):
        return byte_signs.flipped(0) if _is_near(frame[8:16], head[16:24]) else byte_signs.written_over(frame, 8, 0)
    signs = (_of_data(pages, u32(frame, 0), frame[wal.FRAME_HEADER_SIZE :]) for frame in frames[:1])
    return next((sign._replace(page=0) for sign in signs if sign), None)


def of_other_file(path: str) -> Clue:
    """For a file in which no page was found."""
    with open(path, "rb") as file:
        start = sectors.read(file.fileno(), 1 << 16, 0)
    if header.MAGIC.startswith(start[: len(header.MAGIC)]):
        return Clue(UNKNOWN, 1, "begins as a database does, but no page follows")
    return byte_signs.written_from(start, 1)


def _pointers_start(node: Node) -> int:
    """Where the pointers to the cells begin."""
    return (_FILE_HEADER if node.number == 1 else 0) + (8 if node.is_leaf else _NODE_HEADER)


def _of_header(pages: PageFile, data: bytes) -> Clue:
    elsewhere = btree.parse(data, 2, pages.usable)
    if elsewhere and elsewhere.sound:
        return Clue(MISPLACED_PAGE, 1, "holds another page of a database")
    if data.startswith(header.MAGIC) and not any(data[_FILE_HEADER - 4 : _FILE_HEADER + _NODE_HEADER]):
        return byte_signs.zeros(1)
    for mended in _flips(data[: _FILE_HEADER + _NODE_HEADER], range(_FILE_HEADER)):
        found = header.parse(mended)
        if found and found.intact and found.page_size == pages.page_size and not _differs_elsewhere(found, pages):
            return byte_signs.flipped(1)
    start = next((at for at, byte in enumerate(header.MAGIC) if data[at] != byte), len(header.MAGIC))
    if start < len(header.MAGIC):
        return byte_signs.written_from(data[start:], 1)
    # Some of the header's own fields are zeros, but not those that follow the magic string.
    signs = (byte_signs.written_over(data, at, 1) for at in range(start, _FILE_HEADER, 4) if at == start or data[at])
    return next(filter(None, signs), Clue(UNKNOWN, 1, "has a damaged header, in no known pattern"))


def _of_lost_cells(node: Node, spots: list[tuple[int, int]]) -> Clue | None:
    """Zeros or noise where the cells are. A page with few cells can often be made to add up by one bit even so."""
    base = _FILE_HEADER if node.number == 1 else 0
    content = int.from_bytes(node.data[base + 5 : base + 7], "big")
    cells = [cell for _, cell in spots[:_SPOTS]] or [cell.offset for cell in node.cells[:2] if not node.is_leaf]
    for at in (each for each in cells if content <= each < len(node.data)):
        before = node.data[max(0, at - _CELL_HEAD * _SPOTS) : at + _CELL_HEAD]
        if not any(node.data[at : at + _CELL_HEAD]):
            return byte_signs.zeros(node.number)
        if not node.is_leaf and byte_signs.is_noise(before):
            return byte_signs.written_over(node.data, at, node.number)
    return None


def _differs_elsewhere(mended: header.FileHeader, pages: PageFile) -> bool:
    return (mended.encoding, mended.reserved) != (pages.header.encoding, pages.header.reserved)


def _spots(node: Node) -> list[tuple[int, int]]:
    """Returns where the pointer and the cell are, for each cell that is broken or out of order."""
    good = [cell for cell in node.cells if node.kind == TABLE_INTERIOR or _is_record(node.local_payload(cell), cell)]
    offsets = {cell.offset for cell in good}
    for one, other in zip(good, good[1:] if node.is_table else ()):
        if one.rowid >= other.rowid:
            offsets -= {one.offset, other.offset}
    start, base = _pointers_start(node), _FILE_HEADER if node.number == 1 else 0
    pointers = struct.unpack_from(f">{int.from_bytes(node.data[base + 3 : base + 5], 'big')}H", node.data, start)
    return [(start + 2 * at, offset) for at, offset in enumerate(pointers) if offset not in offsets]


def _structures(node: Node, spots: list[tuple[int, int]]) -> Iterator[int]:
    """Yields what may have been hit: a cell's pointer, its start or its record's header, or else a free block."""
    records = {cell.offset: cell.start for cell in node.cells if cell.size}
    for pointer, cell in spots[:_SPOTS]:
        yield pointer
        if cell >= _pointers_start(node):
            yield cell
        if cell in records:
            yield records[cell] + max(0, node.data[records[cell]] - 2)
    base = _FILE_HEADER if node.number == 1 else 0
    if not spots and (free := int.from_bytes(node.data[base + 1 : base + 3], "big")):
        yield free


def _is_record(payload: bytes, cell: Cell) -> bool:
    try:
        storage_types(payload, cell.size)
    except MalformedRecord:
        return cell.local < cell.size and payload[:1] > bytes([min(cell.local, 127)])  # its header overflows too
    return True


def _is_mended_by_a_bit(data: bytes, number: int, usable: int, node: Node | None, spots: list[tuple[int, int]]) -> bool:
    """Tries each bit of the page's header, and of the few cells that are broken."""
    base = _FILE_HEADER if number == 1 else 0
    places = [*range(base, base + 8)]
    if node and len(spots) <= _CELLS_HIT_BY_A_BIT:
        broken = {offset for _, offset in spots}
        cells = [cell for cell in node.cells if cell.offset in broken]
        for cell in cells if node.sound and node.kind != TABLE_INTERIOR else ():
            payload = node.local_payload(cell)
            flips = () if _is_record(payload, cell) else _flips(payload, range(min(payload[0], len(payload)) or 1))
            if any(_is_record(each, cell) for each in flips):
                return not byte_signs.written_over(node.data, cell.offset, number)
        places += [at for pointer, cell in spots for at in (pointer, pointer + 1, *range(cell, cell + _CELL_HEAD))]
    nodes = (btree.parse(each, number, usable) for each in _flips(data, places))
    return any(each and each.sound and not _spots(each) for each in nodes)


def _flips(data: bytes, places: Iterable[int]) -> Iterator[bytes]:
    for at in (each for each in places if each < len(data)):
        for bit in range(8):
            yield data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def _is_near(one: bytes, other: bytes) -> bool:
    return byte_signs.is_one_bit(int.from_bytes(one, "big") ^ int.from_bytes(other, "big"))
