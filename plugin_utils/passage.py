"""Joins the two processes that Ansible runs for the two hosts of one task, so that what passes between the hosts is
only ever in memory."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from typing import IO, Any

from ..module_utils.errors import StatedbError

_NAME = "statedb-move.socket"
_PATIENCE = 120


class CutOff(StatedbError):
    """The other host's process has ended. It says why itself."""

    code = "move_unfinished"


class Passage:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def send(self, message: dict[str, Any]) -> None:
        with suppress(OSError):  # the next read tells of it
            self._stream.write(json.dumps(message).encode() + b"\n")
            self._stream.flush()

    def read(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._stream.readline()))
        raise CutOff("The copy was cut off. Run this again.")


@contextmanager
def opened(folder: str, *, listens: bool) -> Iterator[Passage]:
    """`folder` is private to this run. A socket's path must be short, so it is named from within that."""
    try:
        with chdir(folder):
            joined = _accept() if listens else _connect()
    except TimeoutError:
        raise StatedbError(
            "The two hosts did not get to the copy at the same time. Run this with at least 2 forks, and without "
            "serial or throttle.",
            code="bad_usage",
        ) from None
    joined.settimeout(None)
    stream = joined.makefile("rwb")
    try:
        yield Passage(stream)  # type: ignore[arg-type]
    finally:
        with suppress(OSError):
            stream.close()
        joined.close()


def _accept() -> socket.socket:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_NAME)
        try:
            listener.settimeout(_PATIENCE)
            listener.listen()
            return listener.accept()[0]
        finally:
            os.unlink(_NAME)


def _connect() -> socket.socket:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        caller = socket.socket(socket.AF_UNIX)
        if not caller.connect_ex(_NAME):
            return caller
        caller.close()
        time.sleep(0.01)
    raise TimeoutError
