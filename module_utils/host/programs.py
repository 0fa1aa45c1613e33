"""Runs an external program and waits for it. A timeout is required, since a job that hangs sends no alert."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import StatedbError
from ..next_step import step


class TimedOut(StatedbError):
    code = "timed_out"


class Done(NamedTuple):
    status: int
    output: str
    errors: str


def run(command: Sequence[str], timeout: float, stdin: bytes = b"", **options: Any) -> Done:
    """`options` are passed to `subprocess.run`. Raises OSError if the program cannot be started."""
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, **options)
    except subprocess.TimeoutExpired:
        words = [os.path.basename(word) for word in command if not word.startswith("-")]
        cause = f"{' '.join(words[:3])} did not end within {timeout:.0f} s."
        raise TimedOut(cause, step("Check that it works on the host, then try again.")) from None
    return Done(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


def supervise(
    command: Sequence[str], check: Callable[[str], None], grace: float, stdin: bytes = b"", **options: Any
) -> Done:
    """For work that may take any time. `check` sees the error output so far, and raises to end the program, which then
    has `grace` seconds to clean up."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    ) as program:
        try:
            while True:
                try:
                    output, errors = program.communicate(stdin, timeout=0.25)
                    return Done(program.returncode, os.fsdecode(output), os.fsdecode(errors))
                except subprocess.TimeoutExpired as waiting:
                    stdin, so_far = b"", waiting.stderr
                check(os.fsdecode(so_far or b""))
        except BaseException:
            program.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                program.communicate(timeout=grace)
            program.kill()
            raise


def output_of(command: Sequence[str], timeout: float, **options: Any) -> str:
    """Returns an empty string if the program cannot be started, fails or hangs."""
    try:
        done = run(command, timeout, **options)
    except (OSError, TimedOut):
        return ""
    return "" if done.status else done.output
