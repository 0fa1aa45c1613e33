"""The jobs' state between runs. It is one file, which each job changes under a lock."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import Busy, StatedbError
from ..host import files, locks, records
from .formats import State

FORMAT = 1
FILE = "memory.json"
# Fallback for a full or read-only disk. An alert that cannot be recorded would be resent every five minutes.
REFUGE = "/dev/shm"


class Memory:
    def __init__(self, folder: str) -> None:
        self._folder, self.path = folder, os.path.join(folder, FILE)
        self._refuge = os.path.join(REFUGE, f"statedb-{os.geteuid()}-{zlib.crc32(os.fsencode(folder)):08x}.json")

    @property
    def is_in_refuge(self) -> bool:
        return len(self._paths()) > 1

    def lock(self, name: str) -> str:
        return os.path.join(self._folder, f"{name}.lock")

    def read(self) -> State:
        """An unreadable file must never stop the jobs. They start with empty state, and `lost` triggers a notice."""
        copies, lost = list[State](), State()
        for path in self._paths():
            try:
                copies.append(records.read(path, State, FORMAT) or {})
            except records.TooNew as error:
                raise StatedbError(f"{error}. Roll that one out again.", code="record_too_new") from None
            except records.BadRecord as error:
                lost = {"lost": str(error)}
        state = max(copies, key=lambda each: each.get("serial", 0), default=None) or lost
        return {"format": FORMAT, "serial": 0, "profiles": {}, "problems": {}, "outbox": [], **state}

    @contextmanager
    def edit(self) -> Iterator[State]:
        with locks.held(self.lock("memory"), patience=60) as held:
            if not held:
                raise Busy(f"Another job has held {self.path} for a minute. Check this host's disk.", code="other_run")
            state = self.read()
            before = json.dumps(state, sort_keys=True)
            yield state
            if json.dumps(state, sort_keys=True) != before:
                state["serial"] += 1
                self._save(state)

    def forget(self) -> None:
        for path in self._paths():
            files.remove(path)

    def _save(self, state: State) -> None:
        try:
            files.write_json(self.path, state)
        except OSError:
            files.write_json(self._refuge, state)
        else:
            with suppress(OSError):
                os.unlink(self._refuge)

    def _paths(self) -> list[str]:
        """Returns the state files. Anyone can create a file in /dev/shm, so that one counts only if we own it."""
        with suppress(OSError):
            status = os.lstat(self._refuge)
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                return [self.path, self._refuge]
        return [self.path]
