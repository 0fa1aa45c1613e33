"""Text and progress on a terminal."""

from __future__ import annotations

import mmap
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TextIO

from .. import progress
from ..text import printable

# As in monitoring plugins, status 3 means that no answer could be given, including for bad usage.
ERROR = 3
INCOMPLETE, UNVERIFIED = 1, 2

Answer = tuple[int, Mapping[str, object], list[str]]  # exit status, JSON, and the same as lines of text

_CLEAR = "\r\x1b[K"
_TICK = 0.2
_LONGEST_STAGE = 200


def show(lines: Iterable[str], stream: TextIO) -> None:
    with suppress(BrokenPipeError):
        for line in lines:
            print(printable(line), file=stream, flush=True)


@contextmanager
def progress_line() -> Iterator[None]:
    """Shows a progress line on stderr, if that is a terminal. Work that ends quickly shows none."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    # The work goes on in a forked process while Hermes is stopped, and reports from there.
    latest, over, began = mmap.mmap(-1, _LONGEST_STAGE), threading.Event(), time.monotonic()

    def follow(stage: str, done: int, total: int) -> None:
        text = progress.text(stage, done, total).encode(errors="replace")
        latest[:] = text[:_LONGEST_STAGE].ljust(_LONGEST_STAGE)

    def draw() -> None:
        while not over.wait(_TICK):
            stage = latest[:].decode(errors="ignore").strip("\0 ") or "working"
            line = printable(f"{time.monotonic() - began:4.0f} s  {stage}")
            print(_CLEAR + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
        print(_CLEAR, end="", file=sys.stderr, flush=True)

    progress.listen(follow)
    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield
    finally:
        over.set()
        painter.join()
