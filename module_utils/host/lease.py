"""A write lease: the kernel's own proof that no other process has a file open or mapped."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import tempfile
import time
from contextlib import AbstractContextManager

from ..errors import Busy
from . import holders

# Linux's numbers; not every Python build names them.
_SET_LEASE, _GET_LEASE = 1024, 1025


class Lease(AbstractContextManager["Lease"]):
    """While the lease is held, any process that opens the file blocks in open(), and `broken` becomes true."""

    def __init__(self, path: str) -> None:
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        self.fd = os.open(path, os.O_RDONLY)
        self.granted, self.taken_at = True, time.monotonic()
        try:
            fcntl.fcntl(self.fd, _SET_LEASE, fcntl.F_WRLCK)
        except OSError as error:
            if error.errno == errno.EAGAIN:
                os.close(self.fd)
                message = f"Another process has {path} open. Find it with statedb fd-check, as root."
                raise Busy(message, code="foreign_holder") from None
            self.granted = False  # this filesystem has no leases, or the file is not ours

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    @property
    def broken(self) -> bool:
        return self.granted and fcntl.fcntl(self.fd, _GET_LEASE) != fcntl.F_WRLCK

    def breakers(self) -> list[int]:
        """Returns the pids that are waiting to open the file. /proc/locks lists them under the line of our lease."""
        inode = os.fstat(self.fd).st_ino
        ours = {words[0] for words, pid, file in holders.lock_table() if pid == os.getpid() and file[1] == inode}
        if not ours:
            return []
        with open("/proc/locks") as table:
            lines = [line.split() for line in table]
        return [int(words[5]) for words in lines if words[0] in ours and "BREAKER" in words]


def supported(folder: str) -> bool:
    fd, path = tempfile.mkstemp(dir=folder)
    os.close(fd)
    try:
        with Lease(path) as lease:
            return lease.granted
    except Busy:
        return False  # as on NFS without a delegation
    finally:
        os.unlink(path)
