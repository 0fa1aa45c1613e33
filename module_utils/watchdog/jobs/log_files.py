"""New lines in Hermes' log files, across rotation, in bounded memory."""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from contextlib import ExitStack

from ...hermes import logs as hermes_logs
from ...hermes import signatures
from ...host import files
from ...sqlitefile.pages import open_regular
from ..formats import Cursor

# How often each signature was seen, with its cause, in each place.
Hits = Counter[tuple[str, "str | None", str]]

MOST_READ = 256 << 20  # bytes of one file per run; Hermes rotates at 5 MiB
_CHUNK = 1 << 20
_SAMPLE = 256


def read(folder: str, cursors: dict[str, list[Cursor]], since: float | None) -> tuple[Hits, dict[str, list[Cursor]]]:
    """Scan the lines after the cursors, or after `since` in a file without one. The first run only sets cursors."""
    hits = Hits()
    logs = os.path.join(folder, signatures.LOG_FOLDER)
    try:
        names = os.listdir(logs)
    except (FileNotFoundError, NotADirectoryError):
        return hits, cursors
    moved: dict[str, list[Cursor]] = {}
    for log in signatures.LOGS:
        unused = list(cursors.get(log, ()))
        with ExitStack() as stack:
            for fd in hermes_logs.oldest_first(logs, log, names, stack):
                status = os.fstat(fd)
                start, oldest = _resume(fd, unused), b""
                if start is None and (since is None or status.st_mtime < since - 1):
                    start = status.st_size
                elif start is None and since:
                    local = time.gmtime(since + hermes_logs.zone_offset(fd) - 2)
                    oldest = time.strftime(hermes_logs.STAMP_FORMAT, local).encode()
                end = _scan(fd, max(start or 0, status.st_size - MOST_READ), oldest, log, hits)
                ends = moved.setdefault(log, [])
                if end:
                    ends.append((end, _digest(fd, end)))
    return hits, moved


def unread(folder: str, cursors: dict[str, list[Cursor]]) -> dict[str, int]:
    """Returns the path of each log file, with the place from which `read` would go on at the earliest."""
    logs, found = os.path.join(folder, signatures.LOG_FOLDER), {}
    for log in signatures.LOGS:
        unused = list(cursors.get(log, ()))
        for path in (os.path.join(logs, name) for name in files.names_in(logs) if name.startswith(log)):
            with files.closing(open_regular(path)) as fd:
                found[path] = _resume(fd, unused) or 0
    return found


def _resume(fd: int, unused: list[Cursor]) -> int | None:
    cursor = next((each for each in unused if _digest(fd, each[0]) == each[1]), None)
    if cursor is None:
        return None
    unused.remove(cursor)
    return cursor[0]


def _digest(fd: int, end: int) -> str:
    length = min(end, _SAMPLE)
    return hashlib.sha256(os.pread(fd, length, 0) + os.pread(fd, length, end - length)).hexdigest()[:16]


def _scan(fd: int, start: int, oldest: bytes, log: str, hits: Hits) -> int:
    """Returns the offset to resume from. An unfinished last line is left for the next run."""
    size = os.fstat(fd).st_size
    while start < size and (chunk := os.pread(fd, _CHUNK, start)):
        whole = chunk.rfind(b"\n") + 1 or (_CHUNK if len(chunk) == _CHUNK else 0)
        if not whole:
            break
        for hit in hermes_logs.hits(chunk[:whole], log):
            if not hit.stamp or hit.stamp >= oldest:
                hits[(hit.signature, hit.cause, f"{signatures.LOG_FOLDER}/{log}")] += 1
        start += whole
    return start
