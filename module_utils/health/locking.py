"""Warns of a holder that has lost its locks, and of a reader that keeps the WAL growing."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ..errors import Unreadable
from ..findings import Advisory
from ..host import files, sqlite_locks
from ..host.holders import Scan
from ..host.sqlite_locks import ReadMark
from ..quantities import size_text

LOST_LOCKS, PINNED_WAL = "lost_locks", "pinned_wal"

_LONG_WAL = 32 << 20  # SQLite empties the WAL at 4 MB
_LONG_READ = 2.0


def advisories(path: str, scan: Scan) -> list[Advisory]:
    return [*of_lost_locks(path, scan)[0], *of_the_wal(path, scan)]


def of_lost_locks(path: str, scan: Scan) -> tuple[list[Advisory], list[str]]:
    """Also returns what could not be checked."""
    name, (lost, unknown) = os.path.basename(path), sqlite_locks.lockless(path, scan)
    danger = (
        f"has lost its locks on {name}, so the next program that opens it can delete or reset the WAL under that "
        "process. Restart the process now, with systemctl, docker or kill, and run no hermes or sqlite3 command before "
        f"that. Then find the plugin or tool that reads {name} as a plain file inside that process"
    )
    unseen = [f"The locks of {holder} cannot be seen, so it is unknown whether it has lost them" for holder in unknown]
    return [Advisory(check=LOST_LOCKS, message=f"{holder} {danger}") for holder in lost], unseen


def of_the_wal(path: str, scan: Scan) -> list[Advisory]:
    """Costs one stat, unless the WAL is long."""
    path, pins = os.path.realpath(path), set[ReadMark]()
    # The files go when their last holder does. Any other failure to read them is a finding of the probe.
    with suppress(OSError, Unreadable):
        if files.size(path + "-wal") > _LONG_WAL and (first := _pins(path, scan)):
            time.sleep(_LONG_READ)
            pins = {
                now._replace(readers=tuple(set(now.readers) & set(before.readers)))
                for now in sqlite_locks.read_marks(path, scan)[0]
                for before in first
                if now[:2] == before[:2] and (now.readers == before.readers or set(now.readers) & set(before.readers))
            }
    if not pins:
        return []
    named = [str(each) for each in scan.holders if any(each.process.pid in pin.readers for pin in pins)]
    reader = " and ".join(named) or "a process that cannot be seen from here (probe as root on the host to name it)"
    message = (
        f"{os.path.basename(path)}-wal has grown to {size_text(files.size(path + '-wal'))}, and will grow until the "
        f"disk is full, because a read is kept open by {reader}. End that read, or restart that program. The file "
        "stops growing then, and shrinks when Hermes next restarts. Never delete it: it holds the newest data"
    )
    return [Advisory(check=PINNED_WAL, message=message)]


def _pins(path: str, scan: Scan) -> list[ReadMark]:
    marks, last, page_size = sqlite_locks.read_marks(path, scan)
    return [each for each in marks if _is_far_behind(path, each.frame, last, page_size)]


def _is_far_behind(path: str, frame: int, last: int, page_size: int) -> bool:
    """One VACUUM writes the whole store into the WAL, and can overtake the shortest read. So that does not count."""
    behind, largest, store = 0, 0, files.size(path)
    for size in sqlite_locks.transactions(path, frame, last, page_size):
        behind, largest = behind + size, max(largest, size)
        if behind - min(largest, store) > _LONG_WAL:
            return True
    return False
