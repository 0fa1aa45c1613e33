"""Runs long work in the background, so that later calls can report its progress.

A call from the workstation can report nothing until it exits. So the work runs in its own process, and a second
process, the keeper, answers for it on an abstract socket. Such a socket works on a full disk and leaves no file behind.
"""

from __future__ import annotations

import json
import mmap
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .. import progress
from ..errors import StatedbError
from . import detach, failures

# The work's result or, while it runs, `progress` and `errand` (the job's name, to pass to `follow`).
Answer = dict[str, Any]

# A job that nobody has polled for this long is stopped, so that it cannot keep the next run from the store.
ABANDONED_AFTER = 120.0

_ASKED_AGAIN_WITHIN = 60.0
_COLLECTED_WITHIN = 3600.0
_LINE = 200
_CREDENTIALS = struct.Struct("iII")


def start(work: Callable[[], object], seconds: float, *, is_patient: bool = False) -> Answer:
    """Starts the job and waits at most `seconds`. A patient job is never abandoned, and its result is kept an hour."""
    name = f"statedb-{os.urandom(16).hex()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        listener.listen()
        if not os.fork():
            _keep(listener, work, is_patient)
    return follow(name, seconds)


def follow(name: str, seconds: float) -> Answer:
    answer = b""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect("\0" + name)
        if _is_ours(keeper):
            keeper.sendall(f"{max(0, seconds)}\n".encode())
            with keeper.makefile("rb") as lines:
                answer = lines.readline()
    if not answer.endswith(b"\n"):
        message = "The work on the host ended without a result. Check the host's memory, then run this again."
        raise StatedbError(message, code="process_died")
    reply = json.loads(answer)
    if "error" in reply:
        raise failures.from_json(reply["error"])
    return {"errand": name, **reply} if "progress" in reply else dict(reply["result"])


def _keep(listener: socket.socket, work: Callable[[], object], is_patient: bool) -> NoReturn:
    try:
        detach.leave_session()
        # Unlike a pipe, shared memory can never hold up the work.
        latest, (read_end, write_end) = mmap.mmap(-1, _LINE), os.pipe()
        child = os.fork()
        if not child:
            listener.close()
            os.close(read_end)
            _do(work, latest, write_end)
        os.close(write_end)
        if not _answer(listener, latest, read_end, is_patient):
            os.killpg(child, signal.SIGINT)
    finally:
        os._exit(0)


def _do(work: Callable[[], object], latest: mmap.mmap, write_end: int) -> NoReturn:
    def note(stage: str, done: int, total: int) -> None:
        latest[:] = progress.text(stage, done, total).encode(errors="replace")[:_LINE].ljust(_LINE)

    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        progress.listen(note)
        with open(write_end, "w") as pipe:
            try:
                print(json.dumps({"result": work()}), file=pipe)
            except Exception as error:
                print(json.dumps({"error": failures.to_json(error)}), file=pipe)
    finally:
        os._exit(0)


def _answer(listener: socket.socket, latest: mmap.mmap, read_end: int, is_patient: bool) -> bool:
    """Answers callers until no more are expected. Returns False if the work is still running by then."""
    result, is_known, abandoned_at = None, False, time.monotonic() + ABANDONED_AFTER
    while _is_asked(listener, abandoned_at, read_end if is_patient and result is None else None):
        with suppress(OSError, ValueError), listener.accept()[0] as caller:
            if not _is_ours(caller):
                continue
            seconds = float(caller.recv(64))
            # A caller sends nothing more, so its socket becomes readable only when it has disconnected.
            if result is None and read_end in select.select([read_end, caller.fileno()], [], [], seconds)[0]:
                with open(read_end, "rb") as pipe:
                    result = pipe.readline()
            abandoned_at = time.monotonic() + ABANDONED_AFTER
            if result is not None:
                caller.sendall(result)
                if not is_known:
                    break
                # This caller's SSH connection may have dropped, so keep the result for a retry.
                abandoned_at = time.monotonic() + _ASKED_AGAIN_WITHIN
                continue
            is_known = True
            stage = latest[:].decode(errors="replace").strip("\0 ")
            caller.sendall(json.dumps({"progress": stage or "working"}).encode() + b"\n")
    return result is not None


def _is_asked(listener: socket.socket, until: float, patient_work: int | None) -> bool:
    if patient_work is not None:
        select.select([listener.fileno(), patient_work], [], [])
        until = time.monotonic() + _COLLECTED_WITHIN
    return bool(select.select([listener], [], [], max(0, until - time.monotonic()))[0])


def _is_ours(other: socket.socket) -> bool:
    """True if the peer has our uid. Any user can connect to an abstract socket, or take its name once it is free."""
    _, uid, _ = _CREDENTIALS.unpack(other.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return bool(uid == os.geteuid())
