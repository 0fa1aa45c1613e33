"""Locks on files of our own. The kernel drops one when its owner dies, so none is ever stale."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import files


def acquire(fd: int, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True


@contextmanager
def held(path: str, patience: float = 0) -> Iterator[bool]:
    """Whether it was had. Once the file is there, a full or read-only disk does not stand in the way."""
    try:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        yield acquire(fd, patience)
    finally:
        os.close(fd)


@contextmanager
def on_folder(path: str, patience: float | None = None) -> Iterator[bool]:
    """Shared among all who give no `patience`. Whoever gives one waits that long to be alone."""
    with files.opened_folder(path) as fd:
        if patience is None:
            fcntl.flock(fd, fcntl.LOCK_SH)
        yield patience is None or acquire(fd, patience)


def is_held(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False
