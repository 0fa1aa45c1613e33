"""Locks on statedb's own files. The kernel releases a lock when its owner dies, so no lock is ever stale."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import files


def acquire(fd: int, patience: float, *, shared: bool = False) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True


@contextmanager
def held(path: str, patience: float = 0) -> Iterator[bool]:
    """Yields True if the lock was acquired. Once the lock file exists, this works on a full or read-only disk too."""
    try:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    with files.closing(fd):
        yield acquire(fd, patience)


@contextmanager
def on_folder(path: str, patience: float | None = None) -> Iterator[bool]:
    """Takes a shared lock on the folder. With `patience`, waits that many seconds for an exclusive lock instead."""
    with files.opened_folder(path) as fd:
        if patience is None:
            fcntl.flock(fd, fcntl.LOCK_SH)
        yield patience is None or acquire(fd, patience)


def is_held(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)  # a pipe in its place must not hold us up
    except OSError:
        return False
    with files.closing(fd):
        return not acquire(fd, 0, shared=True)
