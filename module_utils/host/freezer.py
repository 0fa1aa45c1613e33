"""Pauses processes with SIGSTOP, and resumes them."""

from __future__ import annotations

import glob
import os
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from ..errors import Busy

_PATIENCE = 20.0


@contextmanager
def frozen(pids: Collection[int]) -> Iterator[None]:
    """Pauses the processes during the block. If this process is killed meanwhile, a forked guardian resumes them."""
    watched, held = os.pipe()
    guardian = os.fork()
    if not guardian:
        try:
            os.setsid()
            os.closerange(0, watched)
            os.closerange(watched + 1, os.sysconf("SC_OPEN_MAX"))
            os.read(watched, 1)
            send(pids, signal.SIGCONT)
        finally:
            os._exit(0)
    os.close(watched)
    try:
        send(pids, signal.SIGSTOP)
        deadline = time.monotonic() + _PATIENCE
        while late := [pid for pid in pids if _moves(pid)]:
            if time.monotonic() > deadline:
                raise Busy(f"pid {late[0]} cannot be paused; it may be waiting for its disk. Check the disk.")
            time.sleep(0.005)
        yield
    finally:
        send(pids, signal.SIGCONT)
        os.close(held)
        os.waitpid(guardian, 0)


def send(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _moves(pid: int) -> bool:
    for path in glob.glob(f"/proc/{pid}/task/*/stat"):
        with suppress(OSError), open(path, "rb") as file:
            if file.read().rpartition(b")")[2][1:2] not in b"TtZX":
                return True
    return False
