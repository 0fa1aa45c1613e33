"""Time, memory and the table that they go into."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from testbed.hermes import hermes_python

HEADING = "| Work | Baseline | Measured | Ratio | Target | Met |\n|---|---|--:|--:|---|---|"

_LIBC, _PR_SET_CHILD_SUBREAPER = ctypes.CDLL(None), 36


class Cost(NamedTuple):
    seconds: float
    cpu: float = 0  # of the command and the children that it waited for
    peak: int = 0  # the resident bytes of all its processes together, sampled ten times a second


def row(work: str, baseline: str, measured: str, ratio: float | None, target: str, met: bool | None) -> None:
    shown = "" if ratio is None else f"{ratio:.2f}" if ratio < 2 else f"{ratio:.1f}"
    verdict = {True: "yes", False: "**no**", None: ""}[met]
    print(f"| {work} | {baseline} | {measured} | {shown} | {target} | {verdict} |", flush=True)


def compare(work: str, name: str, baseline: float, seconds: float, limit: float | None) -> None:
    ratio = seconds / baseline
    target, met = ("", None) if limit is None else (f"at most {limit:g}", ratio <= limit)
    row(work, f"{name}: {baseline:.1f} s", f"{seconds:.1f} s", ratio, target, met)


def medians(rounds: int, scratch: Path, *works: Callable[[Path], Cost | None]) -> list[Cost]:
    """Returns each one's median time, with its highest peak. They take turns, so that a slow minute of the machine
    falls on all. Each gets an empty folder."""

    def once(work: Callable[[Path], Cost | None]) -> Cost:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        os.sync()
        began = time.perf_counter()
        cost = work(folder) or Cost(time.perf_counter() - began)
        shutil.rmtree(folder)
        return cost

    return [middle(costs) for costs in zip(*([once(work) for work in works] for _ in range(rounds)))]


def middle(costs: Sequence[Cost]) -> Cost:
    seconds, cpu, peaks = zip(*costs)
    return Cost(median(seconds), median(cpu), max(peaks))


def statedb(*arguments: str | Path, status: int = 0) -> Cost:
    return run([Path(sys.executable).with_name("statedb"), *arguments, "--hermes-python", hermes_python()], status)


def run(command: Sequence[str | Path], expected: int = 0, **options: Any) -> Cost:
    peak, over = [0], threading.Event()

    def watch() -> None:
        while not over.wait(0.1):
            peak[0] = max(peak[0], _resident(child.pid))

    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, preexec_fn=adopt_orphans, **options
        )
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        over.set()
        if child.returncode != expected:
            output.seek(0)
            sys.exit(f"{command[0]} exited with {child.returncode}:\n{output.read().decode()[-3000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak[0])


def adopt_orphans() -> None:
    """The downtime is detached, and is measured only if it stays below this process."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"


def _resident(pid: int, of_parent: str = "") -> int:
    with suppress(OSError):
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
        sizes = Path(f"/proc/{pid}/statm").read_text()
        # Until it runs its own program, a new process shows its parent's memory.
        own = 0 if sizes.split()[0] == of_parent else int(sizes.split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return own + sum(_resident(int(child), sizes.split()[0]) for child in children)
    return 0
