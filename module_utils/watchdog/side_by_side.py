"""Runs each lane in a process of its own, so that it has its own priority and deadlines, and waits for no other."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence

from ..errors import StatedbError
from ..process import failures

Run = Callable[[list[str]], list[str]]


def run(lanes: Sequence[list[str]], run_lane: Run) -> list[str]:
    """Returns the remarks of all lanes. If one has failed, raises its error once the others have ended."""
    started = [_start(jobs, run_lane) for jobs in lanes]
    remarks = []
    for jobs, answer in zip(lanes, [_answer(*each) for each in started]):
        if not answer:
            message = f"The process for {', '.join(jobs)} was killed. Check the host's memory, and its log."
            raise StatedbError(message, code="process_died")
        failure, lines = json.loads(answer)
        if failure:
            raise failures.from_json(failure)
        remarks += lines
    return remarks


def _start(jobs: list[str], run_lane: Run) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    if pid := os.fork():
        os.close(write_end)
        return pid, read_end
    try:
        os.close(read_end)
        with open(write_end, "w") as pipe:
            try:
                json.dump([None, run_lane(jobs)], pipe)
            except Exception as error:
                json.dump([failures.to_json(error), []], pipe)
    finally:
        os._exit(0)


def _answer(pid: int, read_end: int) -> str:
    with open(read_end) as pipe:
        answer = pipe.read()
    return "" if os.waitpid(pid, 0)[1] else answer
