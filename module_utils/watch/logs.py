"""New lines in Hermes' log files, across rotation, in bounded memory."""

from __future__ import annotations

import calendar
import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from ..errors import Unreadable
from ..hermes import signatures
from ..sqlitefile.pages import open_regular

# How often each signature was seen, with its cause, in each place.
Hits = Counter[tuple[str, "str | None", str]]
# How far a file has been read, and a digest of what was there. Names change at a rotation, and inodes are reused.
Cursor = list[Any]

MOST_READ = 256 << 20  # of one file in one run; Hermes rotates at 5 MiB
_CHUNK = 1 << 20
_SAMPLE = 256
_LINE_READ = 4096
_STAMP = re.compile(rb"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", re.MULTILINE)
_STAMP_FORMAT = "%Y-%m-%d %H:%M:%S"


def read(folder: str, cursors: dict[str, list[Cursor]], since: float | None) -> tuple[Hits, dict[str, list[Cursor]]]:
    """What was written after the cursors, or after `since` where there is none. The first look only sets them."""
    hits = Hits()
    logs = os.path.join(folder, signatures.LOG_FOLDER)
    try:
        names = os.listdir(logs)
    except OSError:
        return hits, cursors
    moved: dict[str, list[Cursor]] = {}
    for log in signatures.LOGS:
        unused = list(cursors.get(log, ()))
        with ExitStack() as stack:
            for fd in _oldest_first(logs, log, names, stack):
                status = os.fstat(fd)
                start, oldest = _resume(fd, unused), b""
                if start is None and (since is None or status.st_mtime < since - 1):
                    start = status.st_size
                elif start is None and since:
                    oldest = _as_stamp(fd, since)
                end = _scan(fd, max(start or 0, status.st_size - MOST_READ), oldest, log, hits)
                moved.setdefault(log, []).extend([[end, _digest(fd, end)]] * bool(end))
    return hits, moved


def _oldest_first(logs: str, log: str, names: list[str], stack: ExitStack) -> list[int]:
    """All are opened before any is read, so that a rotation meanwhile hides none and doubles none."""
    numbered = (re.fullmatch(re.escape(log) + r"(?:\.(\d+))?", name) for name in names)
    opened: dict[int, int] = {}
    for match in sorted(filter(None, numbered), key=lambda match: int(match[1] or 0)):
        with suppress(OSError, Unreadable):
            fd = open_regular(os.path.join(logs, match[0]))
            stack.callback(os.close, fd)
            opened.setdefault(os.fstat(fd).st_ino, fd)
    return list(reversed(opened.values()))


def _resume(fd: int, unused: list[Cursor]) -> int | None:
    cursor = next((each for each in unused if _digest(fd, each[0]) == each[1]), None)
    if cursor is None:
        return None
    unused.remove(cursor)
    return int(cursor[0])


def _digest(fd: int, end: int) -> str:
    length = min(end, _SAMPLE)
    return hashlib.sha256(os.pread(fd, length, 0) + os.pread(fd, length, end - length)).hexdigest()[:16]


def _as_stamp(fd: int, moment: float) -> bytes:
    """Hermes writes local time, in a zone that need not be ours. The file's last line and its own time give it."""
    status = os.fstat(fd)
    offset = float(time.localtime(moment).tm_gmtoff)
    with suppress(IndexError, ValueError):
        last = _STAMP.findall(os.pread(fd, 1 << 16, max(0, status.st_size - (1 << 16))))[-1].decode()
        seen = calendar.timegm(time.strptime(last, _STAMP_FORMAT)) - status.st_mtime
        if abs(seen) < 14 * 3600 + 60 and abs(seen - round(seen / 900) * 900) < 60:
            offset = round(seen / 900) * 900
    return time.strftime(_STAMP_FORMAT, time.gmtime(moment + offset - 2)).encode()


def _scan(fd: int, start: int, oldest: bytes, log: str, hits: Hits) -> int:
    """Returns where to go on. A last line without its end is left for the next run."""
    size = os.fstat(fd).st_size
    while start < size and (chunk := os.pread(fd, _CHUNK, start)):
        whole = chunk.rfind(b"\n") + 1 or len(chunk) * (len(chunk) == _CHUNK)
        if not whole:
            break
        for record, line in _matching(chunk[:whole]):
            stamp = _STAMP.match(record)
            found = None
            if not stamp or stamp[0] >= oldest:
                text, first = (each.decode(errors="replace") for each in (line, record))
                found = signatures.phrases(text, needs_label=log != signatures.ERROR_LOG, record=first)
            if found:
                hits[(*found, f"{signatures.LOG_FOLDER}/{log}")] += 1
        start += whole
    return start


def _matching(chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each line with a signature, after the first line of its record: a traceback has no time of its own."""
    at = 0
    while match := signatures.ANY.search(chunk, at):
        start = chunk.rfind(b"\n", 0, match.start()) + 1
        at = chunk.find(b"\n", match.end()) + 1 or len(chunk)
        line = chunk[start : min(at, start + _LINE_READ)]
        head = chunk.rfind(b"\n2", max(0, start - 4 * _LINE_READ), start) + 1
        record = chunk[head:start].partition(b"\n")[0][:_LINE_READ] if head or start < 4 * _LINE_READ else b""
        yield record if _STAMP.match(record) and not _STAMP.match(line) else line, line
