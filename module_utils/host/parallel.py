"""Work on a second core. SQLite and zlib let other threads run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def beside(work: Callable[[], T]) -> Iterator[Future[T]]:
    """Do the work during the block. It ends with the block, and its error is raised there.

    Only an interrupt does not wait for it, which an executor would, for as long as one statement takes on 30 GB.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        yield future
    except Exception:
        future.exception()
        raise
    future.result()
