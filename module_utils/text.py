"""Helpers that format text for display."""

from __future__ import annotations

import unicodedata
from collections.abc import Container, Iterator, Sequence


def printable(line: str) -> str:
    """Escapes unprintable characters, so that a name from a file or schema cannot add a line or control a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def first_of(lines: Sequence[str], most: int) -> list[str]:
    """Returns the first `most` lines, followed by a count of the rest."""
    return [*lines[:most], f"and {len(lines) - most} more"] if len(lines) > most else list(lines)


def aligned(table: list[list[str]], to_the_right: Container[int]) -> Iterator[str]:
    table = [list(map(printable, cells)) for cells in table]
    widths = [max(map(_width, column)) for column in zip(*table)]
    for cells in table:
        pads = (" " * (width - _width(cell)) for cell, width in zip(cells, widths))
        padded = (pad + cell if at in to_the_right else cell + pad for at, (cell, pad) in enumerate(zip(cells, pads)))
        yield "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """Returns the number of terminal columns that the text takes."""
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in ("W", "F")) for each in text
    )
