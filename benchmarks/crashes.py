"""Every step of each operation, failed in each way; every read fault; and the soaks."""

from __future__ import annotations

import os
import queue
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.crash.rig import calm, soak
from tests.crash.rig.harness import FAULTS, Harness
from tests.crash.rig.reads import Case, ReadHarness

# A trial spends much of its time waiting for the writer.
_AT_ONCE = 1 + (os.cpu_count() or 1)


def run(scratch: Path, operations: Sequence[str], every: int, kind: type[Harness] = Harness) -> bool:
    idle: queue.Queue[Harness] = queue.Queue()

    def trial(case: tuple[str, int, str]) -> str:
        harness = idle.get()
        result = harness.trial(*case)
        idle.put(harness)
        if result["problem"]:
            print(*case, *result["steps"][case[1] - 1 : case[1]], result["problem"], file=sys.stderr, flush=True)
        return "failed" if result["problem"] else "passed" if len(result["steps"]) >= case[1] else "not reached"

    totals = Counter[str]()
    print("| Operation | Steps | Trials | Passed | Step not reached | Failed |\n|---|--:|--:|--:|--:|--:|")
    with ExitStack() as stack, ThreadPoolExecutor(_AT_ONCE) as pool:
        first = stack.enter_context(kind(scratch / f"{kind.__name__}-0", with_hermes=False))
        idle.put(first)
        for number in range(1, _AT_ONCE):
            idle.put(stack.enter_context(kind(scratch / f"{kind.__name__}-{number}", with_hermes=False, like=first)))
        for operation in operations:
            undisturbed = idle.queue[0].trial(operation)
            steps = len(undisturbed["steps"])
            if undisturbed["problem"] or not steps:
                sys.exit(f"Without a fault, {operation} took {steps} steps: {undisturbed['problem']}")
            cases = _spread(operation, steps, every)
            counts = Counter(pool.map(trial, cases))
            print(
                f"| {operation} | {steps} | {len(cases)} | {counts['passed']} | {counts['not reached']} | "
                f"{counts['failed']} |",
                flush=True,
            )
            totals += counts
    return not totals["failed"] and totals["passed"] > totals["not reached"]


def _spread(operation: str, steps: int, every: int) -> list[tuple[str, int, str]]:
    """One in `every` of the trials. Each fault begins at another step, so that more of the steps are tried."""
    return [
        (operation, step, fault)
        for number, fault in enumerate(FAULTS)
        for step in range(1 + number * every // len(FAULTS), steps + 1, every)
    ]


def run_reads(scratch: Path, groups: Sequence[str]) -> bool:
    idle: queue.Queue[ReadHarness] = queue.Queue()

    def trial(case: Case) -> str:
        harness = idle.get()
        result = harness.run(*case)
        idle.put(harness)
        if result["problem"]:
            print(*case, result["problem"], file=sys.stderr, flush=True)
        return "failed" if result["problem"] else "passed" if result["reached"] else "not reached"

    totals = Counter[str]()
    print("| Read faults | Trials | Passed | Not reached | Failed |\n|---|--:|--:|--:|--:|")
    with ExitStack() as stack, ThreadPoolExecutor(_AT_ONCE) as pool:
        first = stack.enter_context(ReadHarness(scratch / "reads-0", with_hermes=False))
        idle.put(first)
        for number in range(1, _AT_ONCE):
            idle.put(stack.enter_context(ReadHarness(scratch / f"reads-{number}", with_hermes=False, like=first)))
        for group in groups:
            cases = first.cases(group)
            counts = Counter(pool.map(trial, cases))
            row = (group, len(cases), counts["passed"], counts["not reached"], counts["failed"])
            print("|", " | ".join(map(str, row)), "|", flush=True)
            totals += counts
    return not totals["failed"] and totals["passed"] > totals["not reached"]


def run_soak(scratch: Path) -> bool:
    counts = "Rounds | Healed | Recovered by an operator | Acknowledged"
    print(f"| Healing | {counts} | Record destroyed | Gone | Gone though its record survived |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    lost = 0
    for heals in (True, False):
        *_, totals = soak.rounds(scratch / f"soak-{heals}", 50, heals=heals)
        names = ("rounds", "healed", "recoveries", "acknowledged", "destroyed", "gone", "lost")
        print("|", " | ".join(["on" if heals else "off", *(f"{totals[name]:,}" for name in names)]), "|", flush=True)
        lost += totals["lost"]
    return not lost


def run_calm(scratch: Path) -> bool:
    totals, warned = calm.rounds(scratch / "calm", 14, messages=4000, with_gateway=True)
    names = ("messages", "turns", "restarts", "vacuums", "probes", "runs")
    print("| Messages | Turns | Restarts | VACUUMs | Probes | Runs of all jobs | Warnings |\n" + "|--:" * 7 + "|")
    print("|", " | ".join(f"{each:,}" for each in (*map(totals.__getitem__, names), len(warned))), "|", flush=True)
    for warning in dict.fromkeys(warned):
        print(warning, file=sys.stderr)
    return not warned
