"""The map of a file's pages, as rectangles for an SVG."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...module_utils.quantities import size_text
from ...module_utils.salvage.formats import PageMap

COLUMNS = 100

_COLOURS = 8  # as many as the style sheet has; smaller tables share a grey


class _Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    colour: str
    name: str


class _MarkedCell(NamedTuple):
    x: int
    y: int
    pages: str


class Drawing(NamedTuple):
    path: str
    scale: str
    columns: int
    rows: int
    runs: list[_Rectangle]
    legend: list[tuple[str, str, str]]
    damaged: list[_MarkedCell]
    cut_off: list[_MarkedCell]


def drawing(facts: PageMap) -> Drawing:
    cells, owners = facts["cells"], facts["owners"]
    shares = Counter(letter for letter in cells if letter in owners)
    colours = {letter: f"t{place}" for place, (letter, _) in enumerate(shares.most_common(_COLOURS))}
    legend = [(colour, owners[letter], f"{shares[letter] / len(cells):.0%}") for letter, colour in colours.items()]
    legend = [(colour, name, "<1%" if share == "0%" else share) for colour, name, share in legend]
    if len(shares) > len(colours):
        legend.append(("other", "other tables", ""))
    if any(letter not in owners for letter in cells):
        legend.append(("nobodys", "unknown", ""))
    runs = [
        _Rectangle(*place, colours.get(letter, "other"), owners[letter])
        if letter in owners
        else _Rectangle(*place, "nobodys", "unknown")
        for letter, place in _runs(cells)
    ]
    per_cell = int(facts["pages_per_cell"])
    square = "a page" if per_cell == 1 else f"{per_cell:,} pages"
    return Drawing(
        path=facts["path"],
        scale=f"{facts['pages']:,} pages, {size_text(facts['pages'] * facts['page_size'])}; a square is {square}",
        columns=COLUMNS,
        rows=-(-len(cells) // COLUMNS),
        runs=runs,
        legend=legend,
        damaged=[_mark(int(cell), per_cell) for cell in facts["damaged"]],
        cut_off=[_mark(int(cell), per_cell) for cell in facts["cut_off"]],
    )


def _runs(cells: str) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Yields each letter with its x, y and width."""
    for y, start in enumerate(range(0, len(cells), COLUMNS)):
        x = 0
        for letter, run in groupby(cells[start : start + COLUMNS]):
            width = len(list(run))
            yield letter, (x, y, width)
            x += width


def _mark(cell: int, per_cell: int) -> _MarkedCell:
    first = cell * per_cell + 1
    pages = f"page {first:,}" if per_cell == 1 else f"pages {first:,} to {first + per_cell - 1:,}"
    return _MarkedCell(cell % COLUMNS, cell // COLUMNS, pages)
