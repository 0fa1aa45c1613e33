"""What a deleted file holds is gone when its last holder exits, unless we hold it too."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..hermes.store import Store
from ..host import files, holders


class DeletedFiles:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self.descriptors: dict[str, int] = {}  # by the path of each file's copy

    @property
    def logs(self) -> list[str]:
        """The copies of the deleted WALs that hold anything."""
        return [
            copy for copy, fd in self.descriptors.items() if "-wal." in os.path.basename(copy) and os.fstat(fd).st_size
        ]

    def save(self) -> None:
        """Call it before the stop, and again after it for the holder's last commits."""
        with self._store.account.acting():
            files.make_folder(self._folder)
            for copy, fd in self.descriptors.items():
                # A holder that closes cleanly empties its WAL, and the first copy is then all there is of it.
                if os.fstat(fd).st_size:
                    files.copy_open(fd, copy + ".partial")
                    files.sync(copy + ".partial")
                    files.rename(copy + ".partial", copy)


@contextmanager
def held(store: Store, folder: str) -> Iterator[DeletedFiles]:
    deleted = DeletedFiles(store, folder)
    with ExitStack() as stack:
        for holder in holders.scan(store.path).stale:
            for handle in (each for each in holder.stale if each.fd is not None):
                with suppress(FileNotFoundError):
                    fd = os.open(f"/proc/{holder.process.pid}/fd/{handle.fd}", os.O_RDONLY | os.O_NONBLOCK)
                    stack.callback(os.close, fd)
                    # The descriptor may have been closed and reused since the scan.
                    if os.fstat(fd).st_ino == handle.inode:
                        deleted.descriptors[os.path.join(folder, f"{handle.file}.inode-{handle.inode}")] = fd
        yield deleted
