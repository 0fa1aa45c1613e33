"""Map a sound SQLite file: its trees' pages, and the bytes of each row.

Apart from the engine, so that it cannot share its mistakes.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import BinaryIO

INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = 2, 5, 10, 13

Extent = tuple[int, int, int]  # page, start, end


@dataclass
class Tree:
    interior: list[int] = field(default_factory=list)  # the root first
    leaves: list[int] = field(default_factory=list)  # in key order
    overflow: list[int] = field(default_factory=list)
    rows: dict[int, list[Extent]] = field(default_factory=dict)  # by rowid: its cell, then its overflow
    pointers: dict[int, tuple[int, int]] = field(default_factory=dict)  # by page: the page and offset that name it

    @property
    def pages(self) -> list[int]:
        return self.interior + self.leaves + self.overflow


def read_tree(file: BinaryIO, page_size: int, root: int) -> Tree:
    """Walk a table or an index, in a file without reserved bytes."""
    tree = Tree()

    def read(number: int) -> bytes:
        file.seek((number - 1) * page_size)
        return file.read(page_size)

    def follow(number: int, page: bytes, offset: int) -> int:
        target = _integer(page, offset, 4)
        if target:
            tree.pointers[target] = number, offset
        return target

    def visit(number: int) -> None:
        page, base = read(number), 100 if number == 1 else 0
        kind = page[base]
        if kind in (TABLE_INTERIOR, INDEX_INTERIOR):
            tree.interior.append(number)
            for offset in [*_cells(page, base, 12), base + 8]:
                visit(follow(number, page, offset))
        elif kind in (TABLE_LEAF, INDEX_LEAF):
            tree.leaves.append(number)
            for cell in _cells(page, base, 8) if kind == TABLE_LEAF else ():
                visit_row(number, page, cell)
        else:
            raise ValueError(f"Page {number} is no tree page: is the store damaged already?")

    def visit_row(number: int, page: bytes, cell: int) -> None:
        payload, offset = _varint(page, cell)
        rowid, offset = _varint(page, offset)
        most, least = page_size - 35, (page_size - 12) * 32 // 255 - 23
        local = payload if payload <= most else least + (payload - least) % (page_size - 4)
        local = local if local <= most else least
        left, offset = payload - local, offset + local
        extents = tree.rows[rowid] = [(number, cell, offset + 4 * bool(left))]
        while left > 0:
            number = follow(number, page, offset)
            page, offset = read(number), 0
            tree.overflow.append(number)
            extents.append((number, 0, min(page_size, left + 4)))
            left -= page_size - 4

    visit(root)
    return tree


def free_pages(file: BinaryIO, page_size: int) -> tuple[list[int], list[int]]:
    """Return the freelist's trunk pages and its leaf pages."""
    file.seek(0)
    trunk = _integer(file.read(100), 32, 4)
    trunks, leaves = [], []
    while trunk:
        file.seek((trunk - 1) * page_size)
        page = file.read(page_size)
        trunks.append(trunk)
        leaves += [_integer(page, 8 + 4 * index, 4) for index in range(_integer(page, 4, 4))]
        trunk = _integer(page, 0, 4)
    return trunks, leaves


def _integer(page: bytes, offset: int, size: int) -> int:
    return int.from_bytes(page[offset : offset + size], "big")


def _cells(page: bytes, base: int, header: int) -> list[int]:
    return [_integer(page, base + header + 2 * index, 2) for index in range(_integer(page, base + 3, 2))]


def _varint(page: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for position in range(offset, offset + 8):
        value = value << 7 | page[position] & 0x7F
        if page[position] < 0x80:
            return value, position + 1
    return value << 8 | page[offset + 8], offset + 9
