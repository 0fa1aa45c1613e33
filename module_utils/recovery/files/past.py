"""What the history of the files has before and after the point that was chosen."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from ...catalog import archives
from ...catalog.choice import Choice
from ...catalog.files import versions
from ...catalog.files.formats import FILE, UNSAVED
from ...catalog.files.states import FilesState
from ...catalog.increments import chains
from ...catalog.points import Backup, Point, points
from ...errors import StatedbError
from ...hermes.store import Store
from ...host import disk


def last_that_differed(store: Store, path: str, choice: Choice) -> Point | None:
    """Returns the last point before the chosen one that has another version of a file or a folder."""
    before, found = _split(store, choice)[0], {each.source: each.entries for each in versions.of(store, path)[0]}
    versions_then, entries = [], None
    for point in (each for each in before if not each.gap):
        entries = found.get(point.source, entries)
        versions_then.append((point, entries))
    others = ((point, each) for point, each in reversed(versions_then) if each and each != entries)
    return next((point for point, each in others if any(one.kind != UNSAVED for one in each.values())), None)


def later_contents(store: Store, path: str, choice: Choice, scratch: str) -> Iterator[bytes]:
    """Yields a file's versions after the chosen point, as far as they can be read. Use it as the Hermes user."""
    later = _split(store, choice)[1]
    wanted = {each.source for each in later}
    for backup in dict.fromkeys(each.backup for each in later):
        with suppress(StatedbError, OSError):
            yield from (content for source, content in _contents(backup, path, scratch) if source in wanted)


def _split(store: Store, choice: Choice) -> tuple[list[Point], list[Point]]:
    """The first part ends with the chosen point. Only its time can place a copy that is not in the sequence."""
    row = [one for each in points(store).all for one in each.unfolded()]
    ends = [at for at, each in enumerate(row, 1) if each.source == choice.source]
    end = max(ends or [at for at, each in enumerate(row, 1) if each.at <= (choice.taken_at or 0)], default=0)
    return row[:end], row[end:]


def _contents(backup: Backup, path: str, scratch: str) -> Iterator[tuple[str, bytes]]:
    if not backup.chain:
        with disk.scratch(scratch) as folder:
            state = FilesState(archives.fetch(backup.path, folder)[0], Choice(backup.path))
            yield from ((backup.source, state.read(each)) for each in state.entries(path) if each.kind == FILE)
        return
    key = os.fsencode(path).hex()
    with chains.reading(backup.chain.snapshots):
        for header, lines in (each for part in backup.links.whole for each in part.increments()):
            for _, _, (name,), *values in (json.loads(line) for line in lines if key.encode() in line):
                if name["blob_hex"] == key and values and values[0].get("content"):
                    yield backup.chain.source(header["number"]), bytes.fromhex(values[0]["content"]["blob_hex"])
