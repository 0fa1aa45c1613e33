"""Work that goes on when whoever asked for it goes away."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from types import FrameType

from ..errors import StatedbError
from . import engine, errand, worker


def run(work: Callable[[], None]) -> str:
    """Do the work in a process that no hang-up or Ctrl-C reaches, and wait for it. Returns what ended it early, if
    it could say."""
    engine.sources()
    heard, said = os.pipe()
    child = os.fork()
    if child:
        os.close(said)
        with open(heard, "rb") as last_words:
            os.waitpid(child, 0)
            os.set_blocking(heard, False)
            return (last_words.read() or b"").decode(errors="replace")
    try:
        errand.leave_session()
        signal.signal(signal.SIGTERM, _interrupt)
        work()
    except Exception as error:
        os.write(said, str(worker.explain(error)).encode(errors="replace")[:4000])
    finally:
        os._exit(0)


def _interrupt(_signal: int, _frame: FrameType | None) -> None:
    """As an exception, so that the work can still start what it stopped."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise StatedbError("The recovery was told to stop (SIGTERM).")
