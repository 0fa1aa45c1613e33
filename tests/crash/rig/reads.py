"""The read faults that there are, found by running each operation once, and the harness that tries them."""

from __future__ import annotations

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from testbed import pages
from tests.crash.rig.harness import Harness
from tests.support.stores import page_size, tree

# A method of `read_trials.ReadBench`, and its arguments.
Case = tuple[str, dict[str, Any]]

GROUPS = ("probe", "snapshot", "salvage", "recover", "sectors", "wal-sectors", "incident-sectors")
STORE_FILES = ("/state.db", "/state.db-wal")
SECTOR, BLOCK = 512, 4096

_SCRATCH = re.compile(r"/\.statedb-scratch-|/\.work")
# The parts of a path that differ from run to run.
_RANDOM = re.compile(
    r"(?<=\.statedb-scratch-)\w+|(?<=/)tmp\w+|\d{8}(-\d{6}-\w+)?|(?<=held-wal-)[\w-]+|(?<=\.)\w+(?=\.partial)"
)


class ReadHarness(Harness):
    program = "tests.crash.rig.read_trials"

    @property
    def original(self) -> Path:
        return self.home.with_name("original.db")

    def run(self, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The `problem` or None, and whether the fault was `reached`."""
        return self._ask(json.dumps([method, arguments]))

    def cases(self, group: str) -> list[Case]:
        whole = {"sectors": self.sectors, "wal-sectors": self.wal_sectors, "incident-sectors": self.incidents}
        return list(whole[group]() if group in whole else self.looks(group))

    def looks(self, operation: str) -> Iterator[Case]:
        """Each kind of call on each file is one place. All its calls fail; or only the first, the middle or the last
        one does, if it reads the file or looks at the store. Of scratch files only the reads fail."""
        undisturbed = self.run("look", {"operation": operation})
        assert undisturbed["problem"] is None, undisturbed["problem"]
        steps = ((call, path.removeprefix(str(self.home))) for call, path in undisturbed["steps"])
        for (call, pattern), count in Counter((call, _RANDOM.sub("*", path)) for call, path in steps).items():
            where = {"operation": operation, "call": call, "pattern": pattern}
            middle = (count + 1) // 2
            if _SCRATCH.search(pattern) and operation != "probe":
                if call == "read":
                    yield "look", {**where, "nth": middle}
                continue
            for nth in sorted({1, middle, count}) if call == "read" or pattern in STORE_FILES else ():
                yield "look", {**where, "nth": nth}
            yield "look", {**where, "nth": 1, "error": "EIO" if call == "read" else "EACCES", "lasts": True}

    def sectors(self) -> Iterator[Case]:
        """Each page whole, and one of its sectors. Of the pages of messages, each sector."""
        size, rng = page_size(self.original), random.Random(0)
        with self.original.open("rb") as file:
            schema = pages.read_tree(file, size, 1).pages
        messages = tree(self.original, "messages").pages
        for page in range(1, self.original.stat().st_size // size + 1):
            starts = range((page - 1) * size, page * size, SECTOR)
            chosen = starts if page in messages else [rng.choice(starts)]
            for start, length in ((starts[0], size), *((each, SECTOR) for each in chosen)):
                # Without Hermes or a copy, nothing can lend a lost definition.
                yield "sectors", {"start": start, "end": start + length, "alone": page not in schema}

    def wal_sectors(self) -> Iterator[Case]:
        size = self.run("wal_sectors", {"start": 0, "end": 0})["size"]
        rng = random.Random(0)
        for start in range(0, size, BLOCK):
            sector = rng.randrange(start, min(size, start + BLOCK), SECTOR)
            yield "wal_sectors", {"start": start, "end": start + BLOCK}
            yield "wal_sectors", {"start": sector, "end": sector + SECTOR}

    def incidents(self) -> Iterator[Case]:
        """On the header, and on a page of messages, of sessions and of search."""
        size = page_size(self.original)
        for page in (
            1,
            *(tree(self.original, name).leaves[0] for name in ("messages", "sessions", "messages_fts_data")),
        ):
            start = 0 if page == 1 else page * size - SECTOR
            for with_copy in (True,) if page == 1 else (False, True):
                yield "incident", {"start": start, "end": start + SECTOR, "with_copy": with_copy}
