"""Unpacks snapshots one after another. That is a third of the work on each, so the second core does it one ahead."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cached_property, partial

from ...catalog import archives
from ...host import disk, files
from ...process import threads

# In unpacked snapshots: the next, a copy of the present one, that one's rows, and a margin for growth.
_ROOM = 4


class SnapshotUnpacker(ExitStack):
    """For one snapshot, which matches its checksum. Closing it removes `scratch`."""

    def __init__(self, snapshot: str) -> None:
        super().__init__()
        self.following: SnapshotUnpacker | None = None
        self._snapshot = snapshot
        self._fetched: Future[tuple[str, list[str]]] | None = None

    @cached_property
    def scratch(self) -> str:
        return self.enter_context(disk.scratch(disk.work_folder(self._snapshot)))

    def take(self) -> str:
        """Returns the unpacked file, which is then the caller's."""
        path, self._fetched = self._wait(), None
        return path

    def copy(self) -> str:
        """Like `take`, but the next call need not unpack it again."""
        path = self._wait()
        disk.require(self.scratch, files.size(path), f"a copy of {self._snapshot}")
        files.copy(path, copy := os.path.join(self.scratch, "copy.db"))
        return copy

    def _begin(self) -> Future[tuple[str, list[str]]]:
        if not self._fetched:
            self._fetched = threads.start(partial(archives.fetch, self._snapshot, self.scratch))
            self.callback(self._fetched.exception)  # the thread ends before its folder goes
        return self._fetched

    def _wait(self) -> str:
        path = self._begin().result()[0]
        if self.following and disk.free_bytes(self.scratch) > _ROOM * files.size(path) + disk.reserve():
            with suppress(OSError):  # it fails again in its turn, under its own name
                self.following._begin()
        return path


def in_turn(snapshots: Sequence[str], stack: ExitStack) -> list[SnapshotUnpacker]:
    found = [stack.enter_context(SnapshotUnpacker(each)) for each in snapshots]
    for one, following in zip(found, found[1:]):
        one.following = following
    return found
