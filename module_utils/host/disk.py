"""Disk space, filesystems and scratch folders."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import NoSpace
from ..quantities import size_text
from ..sqlitefile.pages import CONTENT
from . import files, mounts

# Bytes that are always left free, so that Hermes can still write.
RESERVE = 32 << 20
_raised: list[int] = []

WORK_DIR = "STATEDB_WORK_DIR"
SCRATCH_PREFIX = ".statedb-scratch-"
INODES_NEEDED = 32
_SLOW_DISK = 50e6  # bytes per second


def reserve() -> int:
    return max([RESERVE, *_raised])


@contextmanager
def keeping_free(count: int) -> Iterator[None]:
    """Raises the reserve during the block."""
    _raised.append(count)
    try:
        yield
    finally:
        _raised.pop()


def file_size(path: str) -> int:
    """Returns 0 on any error, so use it only for estimates. Base decisions on `files.size`."""
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


def database_size(path: str) -> int:
    """Returns the size of the main file plus its WAL or journal."""
    return sum(file_size(path + suffix) for suffix in CONTENT)


def patience(seconds: float, path: str) -> float:
    """Returns a timeout for work on a database: `seconds`, plus the time that a slow disk takes to read it once."""
    return seconds + database_size(path) / _SLOW_DISK


def recovery_needs(path: str, work_dir: str | None = None) -> dict[str, int]:
    """Returns the bytes needed in each folder. The work folder holds the capture, the new store and a copy to verify.
    The store's folder holds the new store, its rows for a rollback, and briefly the old store with its WAL applied."""
    size, folder = database_size(path), os.path.dirname(path)
    if not work_dir or os.stat(work_dir).st_dev == os.stat(nearest(folder)).st_dev:
        return {folder: 4 * size}
    return {work_dir: 4 * size, folder: 2 * size}


def nearest(folder: str) -> str:
    """Returns the folder or, if it is missing, the one above in which it would be made."""
    while not files.may_exist(folder) and os.path.dirname(folder) not in ("", folder):
        folder = os.path.dirname(folder)
    return folder


def free_bytes(folder: str) -> int:
    return shutil.disk_usage(nearest(folder)).free


def total_bytes(folder: str) -> int:
    return shutil.disk_usage(nearest(folder)).total


def has_inodes(folder: str) -> bool:
    status = os.statvfs(nearest(folder))
    return not status.f_files or status.f_favail >= INODES_NEEDED


def require(folder: str, needed: int, purpose: str) -> None:
    if not has_inodes(folder):
        raise NoSpace(f"Too little disk in {folder}: no inodes are left. Remove some files, then try again.")
    free, needed = free_bytes(folder), needed + reserve()
    if free < needed:
        raise NoSpace(
            f"Too little disk in {folder}: {purpose} needs {size_text(needed)} and {size_text(free)} is free. "
            f"Free {size_text(needed - free)} there (never by deleting -wal or -shm), then try again."
        )


def filesystem_type(path: str) -> str:
    mount = mounts.of(path)
    return mount.kind if mount else "unknown"


def has_hard_links(folder: str) -> bool:
    with scratch(folder) as trial:
        files.create(os.path.join(trial, "one")).close()
        try:
            os.link(os.path.join(trial, "one"), os.path.join(trial, "two"))
        except OSError as error:
            if error.errno not in files.NO_HARD_LINKS:
                raise
            return False
    return True


def can_link(folder: str, into: str) -> bool:
    """Only a trial shows it: two mounts of one filesystem do not allow it, nor do two subvolumes."""
    with suppress(OSError), scratch(folder) as one, scratch(into) as other:
        files.create(os.path.join(one, "trial")).close()
        os.link(os.path.join(one, "trial"), os.path.join(other, "trial"))
        return True
    return False


def work_folder(beside: str) -> str:
    """Returns the folder for copies of a file: by default the file's own, since /tmp is often small or in memory."""
    folder = os.environ.get(WORK_DIR) or os.path.dirname(beside)
    return folder if os.access(folder, os.W_OK | os.X_OK, effective_ids=True) else tempfile.gettempdir()


@contextmanager
def scratch(parent: str) -> Iterator[str]:
    """Yields a private folder and removes it afterwards. If this process is killed, the next call removes it."""
    sweep(parent)
    folder = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent)
    fd = os.open(folder, os.O_RDONLY)
    try:
        files.drop_acls(fd)
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(fd)


def sweep(parent: str) -> None:
    """Removes the scratch folders of processes that were killed."""
    for name in os.listdir(parent):
        if name.startswith(SCRATCH_PREFIX):
            folder = os.path.join(parent, name)
            with suppress(OSError), files.closing(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)) as fd:
                # A folder made this instant may not be locked yet.
                if time.time() - os.fstat(fd).st_mtime > 5:
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
