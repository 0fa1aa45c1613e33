"""The operator's own commands before a stop and after a start. They run as whoever runs statedb."""

from __future__ import annotations

import argparse
import os
import subprocess
from collections.abc import Callable
from typing import TypeVar

from ..next_step import name_of
from ..quantities import duration_text
from ..recovery import outcome
from ..recovery.outcome import Result

R = TypeVar("R", bound=Result)

_STDERR = 2
_LIMIT = 1800


def around(conclude: Callable[[str | None], list[R]], ready: Result, arguments: argparse.Namespace) -> list[R]:
    """`conclude` carries out the incident that is `ready`, or calls it off if it is given a reason."""
    variables = {"HERMES_HOME": ready["home"], "STATEDB_INCIDENT": ready["incident"]}
    if failure := _run("before_stop", arguments, variables):
        return conclude(f"{failure} Nothing was stopped. Correct that, then run this again.")
    ended = conclude(None)
    worst = max(ended, key=lambda each: (not outcome.succeeded(each), each["outcome"] != outcome.REFUSED))
    # Also after a failure or a refusal, since it may have to undo what the first hook did.
    if failure := _run("after_start", arguments, {**variables, "STATEDB_OUTCOME": worst["outcome"]}):
        ended[-1]["summary"].append(failure)
        code = ended[-1]["code"] if ended[-1]["code"] else "hook_failed"
        ended[-1]["code"] = code
    return ended


def _run(option: str, arguments: argparse.Namespace, variables: dict[str, str]) -> str | None:
    """Returns a sentence if it fails. Its output goes to stderr, so that a result in JSON stays whole."""
    if not (command := vars(arguments).get(option)):
        return None
    environment = {**os.environ, **variables}
    try:
        status = subprocess.call(["/bin/sh", "-c", command], env=environment, stdout=_STDERR, timeout=_LIMIT)
    except subprocess.TimeoutExpired:
        return f"{name_of(option)} did not end within {duration_text(_LIMIT)}."
    return f"{name_of(option)} exited with status {status}." if status else None
