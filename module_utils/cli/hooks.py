"""The operator's own commands before a stop and after a start. They run as whoever runs statedb."""

from __future__ import annotations

import os
import subprocess

from ..next_step import name_of
from ..quantities import duration_text

_STDERR = 2


def run(option: str, command: str | None, limit: int = 1800, /, **variables: str) -> str | None:
    """Returns a sentence if it fails. Its output goes to stderr, so that a result in JSON stays whole."""
    if not command:
        return None
    environment = {**os.environ, **variables}
    try:
        status = subprocess.call(["/bin/sh", "-c", command], env=environment, stdout=_STDERR, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"{name_of(option)} did not end within {duration_text(limit)}."
    return f"{name_of(option)} exited with status {status}." if status else None
