"""Runs each lane in a process of its own, so that it has its own priority and deadlines, and waits for no other."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import NoReturn

from ..errors import StatedbError, explain

Run = Callable[[list[str]], list[str]]


def run(lanes: Sequence[list[str]], run_lane: Run) -> list[str]:
    """Returns the remarks of all lanes. If one has failed, raises its error once the others have ended."""
    started = [_start(jobs, run_lane) for jobs in lanes]
    answers = [_answer(*each) for each in started]
    remarks = []
    for jobs, answer in zip(lanes, answers):
        if not answer:
            message = f"The process for {', '.join(jobs)} was killed. Check the host's memory, and its log."
            raise StatedbError(message, code="process_died")
        code, lines = json.loads(answer)
        if code:
            raise StatedbError(lines[0], code=code)
        remarks += lines
    return remarks


def _start(jobs: list[str], run_lane: Run) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    pid = os.fork()
    if not pid:
        os.close(read_end)
        _serve(jobs, run_lane, write_end)
    os.close(write_end)
    return pid, read_end


def _serve(jobs: list[str], run_lane: Run, write_end: int) -> NoReturn:
    try:
        with open(write_end, "w") as pipe:
            try:
                json.dump([None, run_lane(jobs)], pipe)
            except Exception as error:
                json.dump([explain(error).code, [str(explain(error))]], pipe)
    finally:
        os._exit(0)


def _answer(pid: int, read_end: int) -> str:
    with open(read_end) as pipe:
        answer = pipe.read()
    return "" if os.waitpid(pid, 0)[1] else answer
