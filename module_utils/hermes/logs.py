"""Searches Hermes' log files for signatures: the phrases that show trouble with the store."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import NamedTuple

from ..errors import Unreadable
from ..host import files
from ..sqlitefile.pages import open_regular
from . import signatures

STAMP = re.compile(rb"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", re.MULTILINE)
STAMP_FORMAT = "%Y-%m-%d %H:%M:%S"

_LINE_READ = 4096
_TAIL_READ = 16 << 20  # Hermes rotates at 5 MiB
_MOST_FILES = 6


class Hit(NamedTuple):
    stamp: bytes  # empty if the line has none
    signature: str
    cause: str | None


class Tail(NamedTuple):
    lines: bytes
    zone: float
    follows_a_gap: bool  # earlier lines were not read, or may have been rotated away

    def time_of(self, stamp: bytes) -> float:
        """Returns 0 if the stamp is no time."""
        with suppress(ValueError):
            return _seconds(stamp) - self.zone
        return 0


def hits(lines: bytes, log: str) -> Iterator[Hit]:
    for record, line in _matching(lines):
        text, first = (each.decode(errors="replace") for each in (line, record))
        found = signatures.phrases(text, needs_label=log != signatures.ERROR_LOG, record=first)
        if found:
            stamp = STAMP.match(record)
            yield Hit(stamp[0] if stamp else b"", *found)


def first_times(folder: str, since: float) -> dict[str, float]:
    """Returns when each signature was first logged after `since`. Skips those for which a single line is routine."""
    found: dict[str, float] = {}
    for at, signature in _errors(folder, since):
        if signatures.SIGNATURES[signature].at_least == 1:
            found.setdefault(signature, at)
    return found


def failed_writes(folder: str, since: float) -> list[float]:
    """Returns the time of each failed write that was logged after `since`."""
    return [at for at, signature in _errors(folder, since) if signatures.SIGNATURES[signature] == signatures.WRITE]


def _errors(folder: str, since: float) -> list[tuple[float, str]]:
    """Returns the time and signature of each error. Read errors are ignored: no verdict relies on an empty result."""
    found: list[tuple[float, str]] = []
    with suppress(OSError):
        for tail in tails(os.path.join(folder, signatures.LOG_FOLDER), signatures.ERROR_LOG, since):
            found += [(tail.time_of(hit.stamp), hit.signature) for hit in hits(tail.lines, signatures.ERROR_LOG)]
    return [(at, signature) for at, signature in found if at and at >= since]


def tails(logs: str, log: str, since: float, most: int = _TAIL_READ) -> Iterator[Tail]:
    """Yields the last `most` bytes of a log and of each rotated file that was written after `since`, oldest first."""
    with ExitStack() as stack:
        opened = oldest_first(logs, log, os.listdir(logs), stack)
        for fd in opened[-_MOST_FILES:]:
            status = os.fstat(fd)
            start = max(0, status.st_size - most)
            if status.st_mtime >= since:
                follows_a_gap = bool(start) or (len(opened) > 1 and fd == opened[-_MOST_FILES:][0])
                yield Tail(os.pread(fd, status.st_size - start, start), zone_offset(fd), follows_a_gap)


def oldest_first(logs: str, log: str, names: list[str], stack: ExitStack) -> list[int]:
    """Opens a log and its rotated files before any is read, so that a rotation cannot skip or repeat one."""
    numbered = (re.fullmatch(re.escape(log) + r"(?:\.(\d+))?", name) for name in names)
    opened: dict[int, int] = {}
    for match in sorted(filter(None, numbered), key=lambda match: int(match[1] or 0)):
        with suppress(FileNotFoundError, Unreadable):
            fd = stack.enter_context(files.closing(open_regular(os.path.join(logs, match[0]))))
            opened.setdefault(os.fstat(fd).st_ino, fd)
    return list(reversed(opened.values()))


def zone_offset(fd: int) -> float:
    """Returns the log's UTC offset, from its last timestamp and its mtime. Hermes' time zone need not be ours."""
    status = os.fstat(fd)
    with suppress(IndexError, ValueError):
        seen = _seconds(STAMP.findall(os.pread(fd, 1 << 16, max(0, status.st_size - (1 << 16))))[-1]) - status.st_mtime
        if abs(seen) < 14 * 3600 + 60 and abs(seen - round(seen / 900) * 900) < 60:
            return round(seen / 900) * 900
    return time.localtime(status.st_mtime).tm_gmtoff


def _seconds(stamp: bytes) -> int:
    """Avoids strptime, which imports a module when called. We may be acting as a user who cannot read that module."""
    return int(datetime.fromisoformat(f"{stamp.decode()}+00:00").timestamp())


def _matching(chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields (first line of the log record, line with a signature), because a traceback line has no timestamp."""
    at = 0
    while match := signatures.ANY.search(chunk, at):
        start = chunk.rfind(b"\n", 0, match.start()) + 1
        at = chunk.find(b"\n", match.end()) + 1 or len(chunk)
        line = chunk[start : min(at, start + _LINE_READ)]
        head = chunk.rfind(b"\n2", max(0, start - 4 * _LINE_READ), start) + 1
        record = chunk[head:start].partition(b"\n")[0][:_LINE_READ] if head or start < 4 * _LINE_READ else b""
        yield record if STAMP.match(record) and not STAMP.match(line) else line, line
