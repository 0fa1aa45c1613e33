"""Finds the name under which a database with several hard links is in use. SQLite keeps its WAL beside that name."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from . import capture, disk, holders


def name_in_use(path: str, candidates: Iterable[str]) -> str | None:
    """`candidates` may be other names of the file. Returns None if it is in use under a name that cannot be found."""
    try:
        status = os.stat(path)
    except OSError:
        return path  # whoever reads it says why that fails
    if status.st_nlink == 1:
        return path
    names = _same_file(path, (path, *candidates))
    if len(names) < status.st_nlink:
        names = _same_file(path, (*names, *_open_files()))
    # A reader of another name leaves an empty WAL beside that one.
    logs = {name + suffix: name for name in names for suffix in ("-wal", "-journal") if disk.file_size(name + suffix)}
    with suppress(FileNotFoundError):
        if logs:
            return logs[max(logs, key=os.path.getmtime)]
    shared = [name for name in names if os.path.exists(name + "-shm")]
    if shared:
        return shared[0]
    return None if len(names) < status.st_nlink and capture.is_locked(path) else path


def _same_file(path: str, names: Iterable[str]) -> list[str]:
    identity = holders.identity(path)
    return list(dict.fromkeys(os.path.realpath(each) for each in names if holders.identity(each) == identity))


def _open_files() -> Iterator[str]:
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            name = os.readlink(descriptor)
            if name.endswith(("-wal", "-journal")):
                yield name.rpartition("-")[0]
