"""An incident's folder, the journal in it, and the lock that keeps two recoveries apart."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

from ..errors import Busy, StatedbError
from ..hermes.homes import INCIDENTS
from ..hermes.store import Store
from ..host import files, locks

FORMAT = 1
JOURNAL, REPORT = "journal.json", "report.json"
# Folders that each hold one state of the store under its own name, with its sidecars.
CAPTURE, AFTER_STOP, REPLACED, FAILED, DELETED = ("capture", "after-stop", "replaced", "failed", "deleted-files")
WORK = ".work"
_LOCK = ".lock"
_BETWEEN_CALLS = 120

# The last step that was begun. From STOP until END, Hermes may be down because of us.
CAPTURING, PREPARED, STOP, SWAP, START, VERIFY, ROLL_BACK, END = (
    "capture",
    "prepared",
    "stop",
    "swap",
    "start",
    "verify",
    "roll back",
    "end",
)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def root_of(store: Store) -> str:
    """Beside the real file, since links and renames cannot cross filesystems."""
    return os.path.join(os.path.dirname(store.path), INCIDENTS)


class Journal:
    """Lives in the Hermes user's folder, so it is only ever touched with that user's rights."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store, self.folder = store, folder
        with store.account.acting():
            self.data: dict[str, Any] = files.read_json(self.path(JOURNAL))

    @classmethod
    def begin(cls, store: Store, **facts: Any) -> Journal:
        with store.account.acting():
            folder = tempfile.mkdtemp(prefix=f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-", dir=root_of(store))
            files.sync(root_of(store))
        journal = cls(store, folder)
        journal.step(CAPTURING, format=FORMAT, id=journal.id, store=store.path, **facts)
        return journal

    @classmethod
    def named(cls, store: Store, incident: str) -> Journal:
        for journal in cls.all(store):
            if journal.id == incident:
                return journal
        raise StatedbError(
            f"{store.path} has no incident {incident!r}; a later run may have replaced it. Run recover.yml again."
        )

    @classmethod
    def all(cls, store: Store) -> list[Journal]:
        with store.account.acting():
            paths = sorted(glob.glob(os.path.join(glob.escape(root_of(store)), "*", JOURNAL)))
        journals = [cls(store, os.path.dirname(path)) for path in paths]
        return [journal for journal in journals if journal.data.get("store") == store.path]

    @property
    def id(self) -> str:
        """Never from the journal's text: it becomes a file name on the workstation."""
        return os.path.basename(self.folder)

    @property
    def state(self) -> str:
        return str(self.data.get("state"))

    @property
    def interrupted(self) -> bool:
        return self.state not in (CAPTURING, PREPARED, END)

    @property
    def ended_at(self) -> float:
        """When its last step began."""
        steps = self.data.get("steps")
        return datetime.fromisoformat(steps[-1]["at"]).timestamp() if steps else 0

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def step(self, state: str, **facts: Any) -> None:
        """Written before the step is taken, so that the next run knows what may have happened."""
        self.record(state=state, steps=[*self.data.get("steps", []), {"step": state, "at": now()}], **facts)

    def record(self, **facts: Any) -> None:
        self.data.update(facts)
        with self.store.account.acting():
            files.write_json(self.path(JOURNAL), self.data)

    def report(self) -> dict[str, Any]:
        with self.store.account.acting():
            return files.read_json(self.path(REPORT))

    def has(self, name: str) -> bool:
        with self.store.account.acting():
            return os.path.exists(self.path(name))

    def discard(self, *names: str) -> None:
        """Only ever for what we made ourselves: scratch files, and copies of what is still in place."""
        with self.store.account.acting():
            shutil.rmtree(self.path(*names), ignore_errors=True)


def under_way(store: Store) -> bool:
    """Whether a recovery is at work, or between its two calls. The scheduled jobs keep out of its way."""
    if locks.is_held(os.path.join(root_of(store), _LOCK)):
        return True
    prepared = (each.path(JOURNAL) for each in Journal.all(store) if each.state == PREPARED)
    return any(0 <= time.time() - os.path.getmtime(path) < _BETWEEN_CALLS for path in prepared)


@contextmanager
def lock(store: Store) -> Iterator[None]:
    with store.account.acting():
        files.make_folder(root_of(store))
        fd = os.open(os.path.join(root_of(store), _LOCK), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        # Whoever asks `under_way` holds it for an instant.
        if not locks.acquire(fd, 0.5):
            owner = os.pread(fd, 200, 0).decode(errors="replace")
            raise Busy(f"Another recovery is at work on {store.path} ({owner}). Wait for it, then run this again.")
        os.ftruncate(fd, 0)
        operator = os.environ.get("SUDO_USER") or os.environ.get("USER") or f"uid {os.getuid()}"
        os.pwrite(fd, f"started by {operator} at {now()}".encode(), 0)
        yield
    finally:
        os.close(fd)
