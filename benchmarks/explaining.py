"""The time that `statedb why` takes, against a full probe of the same store."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import compare, medians, megabytes, statedb
from benchmarks.stores import Stores
from testbed import incident
from tests.support.stores import page_size, tree


def against_a_probe(stores: Stores) -> None:
    cases: dict[str, tuple[Callable[[Path], None], int]] = {
        "healthy": (lambda _: None, 0),
        "with overwritten pages": (incident.damage, 2),
        "with one flipped bit": (_flip_a_bit, 2),
        "with two pages exchanged": (_exchange_pages, 2),
    }
    for name, (damage, status) in cases.items():
        with stores.home_with(stores.inline) as home:
            statedb("snapshot", home)
            statedb("increment", home)
            damage(home / "state.db")
            _measure(stores, home, f"`statedb why`, {megabytes(stores.inline.stat().st_size)}, {name}", status)


def _measure(stores: Stores, home: Path, work: str, status: int) -> None:
    probe, why = medians(
        3, stores.scratch, lambda _: statedb("probe", home, status=status), lambda _: statedb("why", home)
    )
    compare(work, "a full probe", probe.seconds, why.seconds, 1.5)
    compare("The same, CPU time", "a full probe", probe.cpu, why.cpu, 1.5)


def _exchange_pages(store: Path) -> None:
    size, leaves = page_size(store), tree(store, "messages").leaves
    places = [(leaves[at] - 1) * size for at in (50, 90)]
    with store.open("r+b") as file:
        fd = file.fileno()
        for place, page in zip(places, [os.pread(fd, size, each) for each in reversed(places)]):
            os.pwrite(fd, page, place)


def _flip_a_bit(store: Path) -> None:
    """In the text of a message, where no page shows it."""
    rows = tree(store, "messages").rows
    page, start, end = next(each[1] for _, each in sorted(rows.items(), reverse=True) if len(each) > 2)
    with store.open("r+b") as file:
        file.seek(place := (page - 1) * page_size(store) + (start + end) // 2)
        byte = file.read(1)[0]
        file.seek(place)
        file.write(bytes([byte ^ 1]))
