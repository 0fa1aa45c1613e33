"""List the pages of a sound SQLite table. Apart from the engine, so that it cannot share its mistakes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import BinaryIO

INTERIOR, LEAF = 5, 13


@dataclass
class Tree:
    interior: list[int] = field(default_factory=list)
    leaves: list[int] = field(default_factory=list)  # in rowid order
    overflow: list[int] = field(default_factory=list)

    @property
    def pages(self) -> list[int]:
        return self.interior + self.leaves + self.overflow


def read_tree(file: BinaryIO, page_size: int, root: int) -> Tree:
    """Walk a rowid table other than the schema, in a file without reserved bytes."""
    tree = Tree()

    def read(number: int) -> bytes:
        file.seek((number - 1) * page_size)
        return file.read(page_size)

    def visit(number: int) -> None:
        page = read(number)
        if page[0] == INTERIOR:
            tree.interior.append(number)
            for pointer in [*_cells(page, header=12), 8]:
                visit(_integer(page, pointer, 4))
        elif page[0] == LEAF:
            tree.leaves.append(number)
            for cell in _cells(page, header=8):
                spill = _first_overflow_page(page, cell)
                while spill:
                    tree.overflow.append(spill)
                    spill = _integer(read(spill), 0, 4)
        else:
            raise ValueError(f"Page {number} is no table page: is the store damaged already?")

    visit(root)
    return tree


def _integer(page: bytes, offset: int, size: int) -> int:
    return int.from_bytes(page[offset : offset + size], "big")


def _cells(page: bytes, header: int) -> list[int]:
    return [_integer(page, header + 2 * index, 2) for index in range(_integer(page, 3, 2))]


def _varint(page: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for position in range(offset, offset + 8):
        value = value << 7 | page[position] & 0x7F
        if page[position] < 0x80:
            return value, position + 1
    return value << 8 | page[offset + 8], offset + 9


def _first_overflow_page(page: bytes, cell: int) -> int:
    payload, offset = _varint(page, cell)
    _rowid, offset = _varint(page, offset)
    most, least = len(page) - 35, (len(page) - 12) * 32 // 255 - 23
    if payload <= most:
        return 0
    local = least + (payload - least) % (len(page) - 4)
    return _integer(page, offset + (local if local <= most else least), 4)
