"""Words the cause of damage, for the command, the reports and the alerts."""

from __future__ import annotations

from .formats import Cause


def lines(cause: Cause) -> list[str]:
    return [one_line(cause)]


def one_line(cause: Cause) -> str:
    return f"Cause: {cause['signature']}"
