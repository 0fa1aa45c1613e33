"""Runs work that must continue even if its caller disconnects."""

from __future__ import annotations

import json
import mmap
import os
import signal
from collections.abc import Callable

from ..errors import StatedbError
from . import engine_source, failures, logind

_LONGEST_FAILURE = 1 << 20


def run(work: Callable[[], None]) -> StatedbError | None:
    """Runs the work in a process that no hang-up, logout or Ctrl-C reaches, and waits for it. Returns the error that
    ended the work, if the process could report one."""
    engine_source.sources()
    shared = mmap.mmap(-1, _LONGEST_FAILURE)  # a full pipe would keep the process from ending
    if child := os.fork():
        os.waitpid(child, 0)
        line = shared.readline()
        return failures.from_json(json.loads(line)) if line.endswith(b"\n") else None
    try:
        leave_session()
        logind.leave_login()
        os.chdir("/")
        signal.signal(signal.SIGTERM, _interrupt)
        work()
    except Exception as error:
        shared.write(json.dumps(failures.to_json(error)).encode() + b"\n")
    finally:
        os._exit(0)


def leave_session() -> None:
    """Detaches a forked process from its session and standard streams, so that no hang-up or Ctrl-C reaches it."""
    os.setsid()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(nowhere, fd)


def _interrupt(*_: object) -> None:
    """Turns SIGTERM into an exception, so that the work can still restart the services that it stopped."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # SIG_IGN would be inherited by the Hermes that we start
    raise StatedbError("The recovery was told to stop (SIGTERM). Run it again.", code="terminated")
