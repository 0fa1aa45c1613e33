"""What step 1 has found and decided. It is separate so that a health check need not import a recovery."""

from __future__ import annotations

from typing import TypedDict

from ..errors import Reason
from ..findings import Finding
from ..health.result import Probe


class Damage(TypedDict):
    """What a full probe has found in a file."""

    inode: int
    findings: list[Finding]
    takes_writes: bool | None


class Plan(Probe):
    action: str  # none, recover or refuse
    plan: str  # the plan as one line for the operator
    plan_lines: list[str]
    refusals: list[str]
    refusal_codes: list[str]
    reason: Reason | None  # the refusals as data
    damage: Damage | None
