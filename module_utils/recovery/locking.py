"""Locks a profile, with all its databases, for one operator or job. The kernel drops a lock when its owner dies, so
none is ever stale."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from ..backups import moving
from ..errors import Busy, StatedbError
from ..hermes.store import Store
from ..host import accounts, disk, files, holders, locks, processes
from ..process.deadline import Overdue
from .journal import JOURNAL, PREPARED, Journal, now

WATCHDOGS = "the watchdogs"

_LOCK = ".lock"
_BETWEEN_CALLS = 120
_JOB_PATIENCE = 20.0


class OperatorAtWork(Exception):
    """An operator is working on the store. The message says who."""


def operator() -> str:
    return os.environ.get("SUDO_USER") or accounts.by_uid(os.getuid()).name


@contextmanager
def as_operator(store: Store, who: str | None = None) -> Iterator[None]:
    """Lock the store for an operator. A second operator is refused, and a scheduled job is made to stop."""
    with ExitStack() as stack:
        with suppress(StatedbError, OSError):
            moving.make_place(store.main)
        with store.account.acting():
            folder = stack.enter_context(_folder(store))
            fd = stack.enter_context(files.closing(_open_lock(store)))
        # Wait briefly, since a call of `owner` holds the lock for an instant.
        if not locks.acquire(fd, 0.5):
            raise Busy(
                f"Another recovery is at work on {store.path} ({owner(store)}). Wait for it, then run this again.",
                code="other_run",
            )
        with suppress(OSError):  # the lock's disk may be another than the store's, and full
            os.ftruncate(fd, 0)
            os.pwrite(fd, f"started by {who or operator()} at {now()}".encode(), 0)
        if not locks.acquire(folder, disk.patience(_JOB_PATIENCE, store.path)):
            raise Busy(
                f"{_holder_of(folder)} is at work on {store.path}, and does not give way. End it, then run this again.",
                code="other_run",
            )
        yield


@contextmanager
def as_job(store: Store) -> Iterator[None]:
    """Lock the store for a job. Use inside a deadline, which expires early when an operator wants the store."""
    over, wanted, paths = threading.Event(), threading.Event(), _locks(store)

    def look_out() -> None:
        while not over.wait(0.25):
            if any(map(locks.is_held, paths)):
                wanted.set()
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)
                return

    with ExitStack() as stack:
        with store.account.acting(), suppress(OSError):
            locks.acquire(stack.enter_context(_folder(store)), 0, shared=True)
        lookout = threading.Thread(target=look_out, daemon=True)
        try:
            try:
                lookout.start()
                yield
            finally:
                over.set()
                lookout.join()
        except Overdue:
            if wanted.is_set():
                raise OperatorAtWork(owner(store)) from None
            raise


def is_taken(store: Store) -> bool:
    """Whether a recovery holds the store's lock right now."""
    with store.account.acting():
        return any(map(locks.is_held, _locks(store)))


def owner(store: Store) -> str | None:
    """Returns who is recovering the store, including between the prepare and commit calls, or None."""
    paths = _locks(store)
    with store.account.acting():
        held = list(filter(locks.is_held, paths))
        prepared = (each.path(JOURNAL) for each in Journal.of_profile(store) if each.state == PREPARED)
        if held or any(0 <= time.time() - os.path.getmtime(each) < _BETWEEN_CALLS for each in prepared):
            for path in held or paths:
                with suppress(OSError), open(path, "rb") as file:
                    return file.read(200).decode(errors="replace") or "just started"
    return None


def _locks(store: Store) -> list[str]:
    return [os.path.join(each, _LOCK) for each in store.incident_folders]


def _open_lock(store: Store) -> int:
    """Falls back on the home. The lock on the store's folder keeps apart two runs that have chosen differently."""

    def opened(path: str) -> int:
        files.make_folder(os.path.dirname(path))
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)

    paths = _locks(store)
    with suppress(OSError):
        return opened(paths[0])
    return opened(paths[-1])


def _folder(store: Store) -> AbstractContextManager[int]:
    """Jobs lock the store's folder itself, so that a healthy home gets no lock file."""
    return files.opened_folder(os.path.dirname(store.main.path))


def _holder_of(fd: int) -> str:
    pids = (pid for words, pid, file in holders.lock_table() if "FLOCK" in words and file[1] == os.fstat(fd).st_ino)
    process = next(filter(None, map(processes.describe, pids)), None)
    return f"pid {process.pid} ({process.name})" if process else "A scheduled job"
