"""Reads the little of FTS5's own format that tells which rows an index has seen."""

from __future__ import annotations

from collections.abc import Iterator

from .record import varint

TOTALS = 1  # the id of the block that counts the rows and their words
FIRST_SEGMENT = 1 << 37  # the lowest id of a block of words

_ERASED = 1  # an empty list of positions, with the flag for a deletion


def row_count(block: bytes) -> int | None:
    try:
        return varint(block, 0)[0]
    except IndexError:
        return None


def only_rows_above(block: bytes, limit: int) -> bool:
    """Whether this block of words knows only rowids above `limit`, as the block of a recent commit does.

    Every word must agree, so that damaged bytes cannot pass for a newer row.
    """
    words = 0
    try:
        for rowid, _ in _first_entries(block):
            if not limit < rowid < FIRST_SEGMENT:
                return False
            words += 1
    except (IndexError, ValueError):
        return False
    return words > 1


def erased_rows(block: bytes) -> set[int]:
    """Returns some of the rowids whose deletion this block of words records."""
    try:
        return {rowid for rowid, is_erased in _first_entries(block) if is_erased}
    except (IndexError, ValueError):
        return set()


def _first_entries(block: bytes) -> Iterator[tuple[int, bool]]:
    """Yields each word's lowest rowid, and whether that row was deleted. The footer says where the words begin."""
    end = footer = int.from_bytes(block[2:4], "big")
    start, word = 0, b""
    while footer < len(block):
        step, footer = varint(block, footer)
        shared, at = varint(block, start + step) if start else (0, step)
        start += step
        length, at = varint(block, at)
        previous, word = word, word[:shared] + block[at : at + length]
        if start < 4 or at + length > end or shared > len(previous) or word <= previous:
            raise ValueError
        if at + length < end:
            rowid, at = varint(block, at + length)
            yield rowid, at < end and block[at] == _ERASED
