"""What the files looked like from outside when they were last read. Without this record, all are read again."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Optional, TypedDict

from ...hermes.own_files import Found
from ...hermes.store import Store
from ...host import files, records

FORMAT = 1
_DRAFT = ".stamps."

# The mode, the inode, the size, and the times of the last change to the content and to anything else.
Stamp = tuple[int, int, int, int, int]


class Stamps(TypedDict):
    format: int
    at: float
    folder: Optional[list[Optional[int]]]  # noqa: UP045 (reading the record evaluates this, also on Python 3.9)
    files: dict[str, Stamp]
    left_out: list[str]


def of(found: Iterable[Found]) -> dict[str, Stamp]:
    """A link that is not followed, or what cannot be read, has only a checksum of that."""
    return {
        path: (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if status
        else (0, 0, zlib.crc32(ascii((link, problem)).encode()), 0, 0)
        for path, status, link, _, problem in found
    }


def is_same_file(was: Stamp, now: Stamp | None) -> bool:
    return bool(now and (was[1], was[3]) == (now[1], now[3]))


def read(store: Store) -> Stamps | None:
    with suppress(records.BadRecord):
        found = records.read(_path(store), Stamps, FORMAT)
        if found:
            found["files"] = {path: (*each,) for path, each in found["files"].items()}
        return found
    return None


def write(store: Store, content: Stamps) -> None:
    """The caller keeps other runs out."""
    files.write_alone(_path(store), files.json_bytes(content), _DRAFT)


def _path(store: Store) -> str:
    return os.path.join(store.files.snapshots, "stamps.json")
