"""Captures: raw copies of the store, and of the deleted files that processes still have open."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..hermes.store import Store
from ..host import capture, files, holders
from ..host.lease import Lease
from ..sqlitefile.pages import CONTENT, open_regular
from .operations import deleted_files
from .operations.request import operation_named
from .retired_wal import MARK, pending

# For each view, the descriptor of its database (None: the store's own) and of its WAL.
Held = dict[str, dict[str, "int | None"]]

_TRIES = 3


def keep(store: Store, folder: str, operation: str, *, frozen: bool = False) -> str:
    """Capture the store and sync the copy to disk. `frozen`: all holders are paused, and cannot release locks."""
    copy = os.path.join(folder, os.path.basename(store.path))
    with _held(store) as held, store.account.acting():
        files.make_folder(folder)
        # Retry if a database changed meanwhile: the capture's locks do not block a process on deleted files.
        for _ in range(_TRIES):
            before = _stamps(store.path, held)
            copy_store(store.path, copy, operation, frozen=frozen)
            for name, descriptors in held.items():
                _copy_view(copy, os.path.join(folder, name), descriptors)
            if not held or _stamps(store.path, held) == before:
                break
        files.sync_tree(folder)
    return copy


def keep_retired(store: Store, copy: str) -> list[str]:
    """Add each WAL that Hermes has saved as one more view beside the capture. Returns the names of their folders."""
    name, folders = os.path.basename(store.path), pending(store)
    with store.account.acting(), ExitStack() as stack:
        for folder in folders:
            descriptors: dict[str, int | None] = {"": None}
            for suffix in ("", "-wal") if files.exists(os.path.join(folder, name)) else ("-wal",):
                descriptors[suffix] = fd = open_regular(os.path.join(folder, name + suffix))
                stack.callback(os.close, fd)
            view = os.path.join(os.path.dirname(copy), f"{deleted_files.RETIRED}-{folder.rpartition(MARK)[2]}")
            _copy_view(copy, view, descriptors)
            files.sync_tree(view)
    return list(map(os.path.basename, folders))


def copy_store(path: str, copy: str, operation: str, *, frozen: bool = False) -> None:
    """A missing store is copied as an empty file, since its WAL may be all that is left of it."""
    # The other operations assume a sound store, and would not report the loss from an unreadable sector.
    kind = operation_named(operation)
    rescue = kind.repairs or kind.starts_over
    for suffix in CONTENT:
        files.remove(copy + suffix)
    if files.exists(path) and not frozen:
        capture.capture(path, copy, insist=True, rescue=rescue)
        return
    files.create(copy).close()
    for suffix in CONTENT:
        with suppress(FileNotFoundError):
            files.copy(path + suffix, copy + suffix, rescue=rescue)


def copy_leased(path: str, lease: Lease, copy: str) -> None:
    """Reads through the lease's descriptor, since opening the file would wait for the lease to end."""
    for suffix in CONTENT:
        files.remove(copy + suffix)
        with suppress(FileNotFoundError):
            files.copy(path + suffix if suffix else lease.fd, copy + suffix, rescue=True)


def is_repeated(folder: str, name: str, others: list[str]) -> bool:
    """Whether one of the `others`, which are captures of the same database, is identical."""

    def digests(capture_folder: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for entry in files.names_in(capture_folder):
            path = os.path.join(capture_folder, entry)
            if files.is_folder(path):
                found.update({os.path.join(entry, inner): digest for inner, digest in digests(path).items()})
            elif entry.startswith(name) and files.size(path):
                found[entry] = files.sha256(path)
        return found

    try:
        others = list(filter(files.is_folder, others))
        return bool(others) and digests(folder) in map(digests, others)
    except OSError:
        return False  # keep a capture that cannot be compared


@contextmanager
def _held(store: Store) -> Iterator[Held]:
    """Open the deleted files ourselves, since their content is gone once the last holder exits."""
    name, held = os.path.basename(store.path), Held()
    names: dict[int, str] = {}
    with ExitStack() as stack:
        for holder in holders.scan(store.path).stale:
            opened = list(_open_files(store, holder, stack))
            logs = {handle.inode: fd for handle, fd in opened if handle.file == name + "-wal"}
            gone = {handle.inode for handle, _ in opened if handle.state != "current"}
            databases = {handle.inode: fd for handle, fd in opened if handle.file == name and handle.inode in gone}
            # If a process with a deleted database has two WALs open, the deleted WAL belongs to that database.
            theirs = min(logs, key=lambda inode: inode not in gone, default=0)
            for inode, fd in databases.items():
                view = deleted_files.name_for(deleted_files.OWN_FILE, inode, holder.process)
                held[names.setdefault(inode, view)] = {"": fd, "-wal": logs.get(theirs)}
            for inode in logs.keys() & gone - ({theirs} if databases else set()):
                view = deleted_files.name_for(deleted_files.OWN_WAL, inode, holder.process)
                held[names.setdefault(inode, view)] = {"": None, "-wal": logs[inode]}
        yield held


def _open_files(store: Store, holder: holders.Holder, stack: ExitStack) -> Iterator[tuple[holders.Handle, int]]:
    for handle in holder.handles:
        if handle.fd is not None:
            with suppress(FileNotFoundError):
                # O_PATH has no side effects on any kind of file, so we can inspect it before really opening it.
                place = os.open(f"/proc/{holder.process.pid}/fd/{handle.fd}", os.O_PATH)
                stack.callback(os.close, place)
                status = os.fstat(place)
                # The descriptor may have been reused since the scan. Also, root must not read a file for a user who
                # could not read it.
                is_theirs = holder.process.uid in (0, status.st_uid) or status.st_mode & stat.S_IROTH
                is_ours = store.account.uid in (0, status.st_uid) or _was_in_own_folder(store, holder, place)
                if status.st_ino == handle.inode and stat.S_ISREG(status.st_mode) and is_theirs and is_ours:
                    fd = os.open(f"/proc/self/fd/{place}", os.O_RDONLY)
                    stack.callback(os.close, fd)
                    yield handle, fd


def _was_in_own_folder(store: Store, holder: holders.Holder, fd: int) -> bool:
    """True if the file was opened in a folder that the Hermes user can write, as by a Hermes under sudo."""
    opened_in = os.path.dirname(os.readlink(f"/proc/self/fd/{fd}"))
    seen = holders.identity(f"/proc/{holder.process.pid}/root{opened_in}")
    with store.account.acting(), suppress(OSError), files.opened_folder(os.path.dirname(store.path)) as folder:
        status = os.fstat(folder)
        return seen == (status.st_dev, status.st_ino) and os.access(".", os.W_OK, dir_fd=folder, effective_ids=True)
    return False


def _stamps(path: str, held: Held) -> list[int]:
    statuses = [os.fstat(fd) for fd in (each[""] for each in held.values()) if fd is not None]
    with suppress(FileNotFoundError):
        statuses.append(os.stat(path))
    return [each.st_mtime_ns for each in statuses]


def _copy_view(copy: str, folder: str, descriptors: dict[str, int | None]) -> None:
    files.make_folder(folder)
    view = os.path.join(folder, os.path.basename(copy))
    for suffix, fd in descriptors.items():
        files.remove(view + suffix)
        if fd is not None:
            files.copy(fd, view + suffix)
        elif not suffix:
            os.link(copy, view)
