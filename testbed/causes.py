"""Each kind of damage with its true signature, which follows from what was done to the files and from nothing else."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from testbed import damage, lost_writes
from testbed.scene import Scene

SECTOR = 512
# What a capture leaves in its copy, in place of a sector that the disk refused.
UNREAD = b"\xffUNREAD\xff" * (SECTOR // 8)


class Accident(NamedTuple):
    apply: Callable[[Scene], None]
    truth: str | Callable[[Scene], set[str]]
    foreign_kind: str | None = None

    def signatures(self, scene: Scene) -> set[str]:
        """Call this after `apply`. There are two if it left zeros on one page and noise on another."""
        return {self.truth} if isinstance(self.truth, str) else self.truth(scene)


# What other programs write.


def log_line(scene: Scene) -> bytes:
    level, rng = scene.rng.choice(("INFO", "WARNING", "ERROR")), scene.rng
    line = f"2026-03-{rng.randint(10, 28)} 11:{rng.randint(10, 59)}:07,113 {level} gateway.run: poll {rng.random()}\n"
    return line.encode() * rng.choice((1, 1, 3))


def json_line(scene: Scene) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": scene.rng.randrange(999), "result": {"ok": True}}).encode() + b"\n"


def tls_record(scene: Scene) -> bytes:
    length = scene.rng.choice((19, 19, 90, 400))  # 19 is the alert that closes a connection
    return b"\x17\x03\x03" + length.to_bytes(2, "big") + scene.rng.randbytes(length)


def plain_text(scene: Scene) -> bytes:
    return b"Connection closed by the other side, trying again\n" * scene.rng.randint(1, 4)


WRITES = {"log": log_line, "json": json_line, "tls": tls_record, "text": plain_text}
Write = Callable[[Scene], bytes]


def at_the_start(write: Write, scene: Scene) -> None:
    """Through a descriptor that another part of the program had closed, and SQLite was given next."""
    scene.put(1, write(scene), scene.rng.choice((0, 0, 5)))


def over_a_page(write: Write, scene: Scene) -> None:
    scene.put(scene.rng.choice(_data_pages(scene)), write(scene))


def in_mid_page(write: Write, scene: Scene) -> None:
    page, start, end = scene.rng.choice(list(scene.tree("messages").rows.values()))[0]
    data = write(scene)
    scene.put(page, data, min(scene.rng.randrange(start, end), scene.page_size - len(data)))


def over_the_wal(write: Write, scene: Scene) -> None:
    for suffix in ("", "-wal"):
        shutil.copy(f"{scene.history.unmerged}{suffix}", f"{scene.store}{suffix}")
    with Path(f"{scene.store}-wal").open("r+b") as file:
        file.write(write(scene)[:SECTOR])
    scene.written = True


# What disks and people do.


def copied_over(scene: Scene) -> None:
    source, target = scene.rng.sample(sorted(set(_data_pages(scene))), 2)
    scene.put(target, scene.page(source))


def zeroed_sector(scene: Scene) -> None:
    page, start, _ = scene.rng.choice(list(scene.tree("messages").rows.values()))[0]
    scene.put(page, bytes(SECTOR), start - start % SECTOR)


def one_bit(length: int, pages: damage.Pages, scene: Scene) -> None:
    page, offset = scene.rng.choice(pages(scene)), scene.rng.randrange(length)
    scene.put(page, bytes([scene.page(page)[offset] ^ 1 << scene.rng.randrange(8)]), offset)


def cut(scene: Scene) -> None:
    pages = len(scene.image) // scene.page_size
    del scene.image[scene.rng.choice((0, scene.rng.randrange(1, pages), pages - 1)) * scene.page_size :]


def unreadable(scene: Scene) -> None:
    scene.put(scene.rng.choice(_data_pages(scene)), UNREAD)


def deleted(scene: Scene) -> None:
    scene.written = True


def _data_pages(scene: Scene) -> list[int]:
    return damage.leaves(scene) + damage.index_pages(scene) + damage.roots(scene) + damage.overflow(scene)


# The truth, where the seed decides it.


def _new_bytes(scene: Scene) -> list[list[tuple[int, int]]]:
    """For each page that changed: the bytes that did, as they were and as they are."""
    numbers = range(1, len(scene.pristine) // scene.page_size + 1)
    versions = ((scene.page(number), scene.page(number, scene.image)) for number in numbers)
    return [[pair for pair in zip(old, new) if pair[0] != pair[1]] for old, new in versions if old != new]


def zeros_or(other: str, scene: Scene) -> set[str]:
    return {other if any(new for _, new in page) else "zeroed_pages" for page in _new_bytes(scene)}


def stale_unless_all_zeros(scene: Scene) -> set[str]:
    return {"stale_page"} & zeros_or("stale_page", scene) or {"zeroed_pages"}


def bent_pointer(scene: Scene) -> set[str]:
    """No signature stands for a pointer that was given another value, unless that took a single bit."""
    bits = sum(bin(old ^ new).count("1") for page in _new_bytes(scene) for old, new in page)
    return {"flipped_bits" if bits == 1 else "unknown"}


_FILLED = partial(zeros_or, "foreign_bytes")
_BY_NAME: dict[str, str | Callable[[Scene], set[str]]] = {
    "search": "search_only",
    "shadow tables": "search_only",
    "schema row": "unknown",  # an edit through SQL
    "the incident": "foreign_bytes",
    "WAL frame damaged": "foreign_bytes",
    "WAL of another": "foreign_wal",
    "holds another page": "misplaced_page",
    "swapped": "misplaced_page",
    "older state": stale_unless_all_zeros,
    "truncated": "truncated",
    "flipped bits": "flipped_bits",
    "cross-linked": bent_pointer,
    "pointer cycles": bent_pointer,
    **dict.fromkeys(("overwritten", "lost", "zero", "scrambled", "half written"), _FILLED),
}
_PLACES = {
    "at offset 0": at_the_start,
    "over a page": over_a_page,
    "in mid-page": in_mid_page,
    "over the WAL": over_the_wal,
}

ACCIDENTS = {
    **{
        name: Accident(kind.apply, next(truth for words, truth in _BY_NAME.items() if words in name))
        for name, kind in damage.KINDS.items()
        if kind.verdict != damage.HEALTHY
    },
    **{
        f"{kind} {where}": Accident(partial(place, write), "foreign_bytes", kind)
        for kind, write in WRITES.items()
        for where, place in _PLACES.items()
    },
    "lost writes": Accident(lost_writes.random_share, stale_unless_all_zeros),
    "page copied over another": Accident(copied_over, "misplaced_page"),
    "sector zeroed": Accident(zeroed_sector, "zeroed_pages"),
    "bit flipped in the header": Accident(partial(one_bit, 24, lambda _: [1]), "flipped_bits"),
    "bit flipped at the start of a page": Accident(partial(one_bit, 12, _data_pages), "flipped_bits"),
    "truncated between pages": Accident(cut, "truncated"),
    "sector unreadable": Accident(unreadable, "unreadable_sectors"),
    "store deleted": Accident(deleted, "deleted_files"),
}
