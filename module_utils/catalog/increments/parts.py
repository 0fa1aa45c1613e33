"""The files of a chain. Each holds one increment, or several that were folded. Its name has its checksum."""

from __future__ import annotations

import gzip
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple, cast

from ...hermes.tables import MESSAGES
from ...host import disk, files, records
from ...sqlitefile import sectors
from ...writer import edits
from ..past import doubts, lineage
from ..past.formats import Doubt
from .formats import FORMAT, IncrementHeader

# What an increment's `state` says of the rows that it leads to.
EXACT = "exact"  # they are those of one commit
MIXED = "mixed"  # the sweep had to give way to a writer, so a change to an old row may follow in the next increment
DAMAGED = "damaged"  # the store was damaged, so the increment has only the new rows of some tables

_TIME = "%Y%m%d-%H%M%S.%f"
_CHECKSUM = 32
_NAME = re.compile(rf"(\d+)-(\d+)_(\d{{8}}-\d{{6}}\.\d{{6}})_([0-9a-f]{{{_CHECKSUM}}})\.jsonl\.gz")


class ChainFile(NamedTuple):
    first: int
    last: int
    taken_at: float  # of its last increment
    checksum: str
    path: str

    def problem(self) -> str | None:
        try:
            is_intact = files.sha256(self.path).startswith(self.checksum)
        except OSError as error:
            return f"{self.path} cannot be read ({error.strerror})"
        return None if is_intact else f"{self.path} is cut short or altered"

    def lines(self) -> Iterator[bytes]:
        with sectors.Stream(self.path) as stream, gzip.open(stream) as unpacked:
            yield from unpacked

    def increments(self) -> Iterator[tuple[IncrementHeader, Iterator[bytes]]]:
        """Yields each header with the lines of its edits, which must be read before the next."""
        current: list[IncrementHeader] = []

        def number(line: bytes) -> int:
            if line.startswith(b"{"):
                current[:] = [self._header(line)]
            return current[0]["number"]

        for _, lines in groupby(self.lines(), number):
            yield current[0], islice(lines, 1, None)

    def _header(self, line: bytes) -> IncrementHeader:
        header = json.loads(line)
        if header["format"] > FORMAT:
            raise records.TooNew(f"{self.path} was written by a later release of statedb")
        if not records.fits(header, IncrementHeader):
            raise records.BadRecord(f"{self.path} lacks a field, or has a value of the wrong kind")
        return cast(IncrementHeader, header)


def now() -> float:
    """The time, exactly as it reads back from a file's name."""
    return datetime.fromtimestamp(time.time(), timezone.utc).timestamp()


def in_folder(folder: str) -> list[ChainFile]:
    """In order. Of those that begin with the same increment, the one that has the most comes first."""
    found = []
    for match in filter(None, map(_NAME.fullmatch, files.names_in(folder))):
        taken_at = datetime.strptime(match[3], _TIME).replace(tzinfo=timezone.utc).timestamp()
        found.append(ChainFile(int(match[1]), int(match[2]), taken_at, match[4], os.path.join(folder, match[0])))
    return sorted(found, key=lambda part: (part.first, -part.last))


def last_message(folder: str, after: int) -> lineage.Mark | None:
    """Returns the mark of the last message that the increments after this one have added."""
    for part in (each for each in reversed(in_folder(folder)) if each.last > after):
        with suppress(OSError):  # it has been folded meanwhile
            added = () if part.problem() else edits.put_rows(part.lines(), MESSAGES)
            if found := max(added, key=itemgetter(0), default=None):
                return lineage.mark_of(*found)
    return None


def doubts_of(header: IncrementHeader) -> list[Doubt]:
    """In format 1, damage in one table held back all."""
    held = header.get("held", {"": header["taken_at"]}) if header["state"] == DAMAGED else {}
    return [doubts.new(doubts.HELD, table, header["number"] - 1, since) for table, since in held.items()]


def header_line(header: IncrementHeader) -> bytes:
    return json.dumps(header, separators=(",", ":")).encode() + b"\n"


def write(draft: str, lines: Iterable[bytes]) -> None:
    unchecked = 0
    with files.create(draft) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        for line in lines:
            unchecked -= packed.write(line)
            if unchecked < 0:
                unchecked = 4 * files.CHUNK
                disk.require(os.path.dirname(draft), unchecked, "an increment")


def name_for(draft: str, folder: str, first: int, last: int, taken_at: float) -> str:
    checksum = files.sha256(draft)[:_CHECKSUM]
    name = f"{first:06}-{last:06}_{datetime.fromtimestamp(taken_at, timezone.utc):{_TIME}}_{checksum}.jsonl.gz"
    return os.path.join(folder, name)


def publish(draft: str, folder: str, first: int, last: int, taken_at: float) -> str:
    path = name_for(draft, folder, first, last, taken_at)
    files.publish(draft, path)
    return path
