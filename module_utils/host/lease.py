"""A write lease: the kernel's own proof that no other process has a file open or mapped."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import signal
import time
from contextlib import AbstractContextManager, suppress

from ..errors import Busy
from . import disk, files

# Linux's numbers; not every Python build names them.
_SET_LEASE, _GET_LEASE = 1024, 1025
_LOOKS = 20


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
        ours = re.compile(
            rf"^\d+: LEASE .* {os.getpid()} \w+:\w+:{os.fstat(self.fd).st_ino} .*\n((?:\d+: +-> .*\n)*)", re.M
        )
        # The table is read in pieces, and a line can be skipped if other locks come and go meanwhile.
        for _ in range(_LOOKS):
            with suppress(OSError), open("/proc/locks") as table:
                if found := ours.search(table.read()):
                    return [int(line.split()[5]) for line in found[1].splitlines() if "BREAKER" in line]
        return []


def supported(folder: str) -> bool:
    with disk.scratch(folder) as scratch:
        files.create(path := os.path.join(scratch, "trial")).close()
        try:
            with Lease(path) as lease:
                return lease.granted
        except Busy:
            return False  # as on NFS without a delegation
