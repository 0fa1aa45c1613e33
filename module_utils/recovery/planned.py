"""What step 1 has found and decided. It is separate so that a health check need not import a recovery."""

from __future__ import annotations

from typing import TypedDict

from ..diagnosis.formats import Cause
from ..errors import Reason
from ..findings import Finding
from ..health.result import Probe


class FileFaults(TypedDict):
    """What a full probe has found in a file."""

    inode: int
    findings: list[Finding]
    takes_writes: bool | None


class _Captured(TypedDict, total=False):
    diagnosis: Cause | None  # added once there is a capture to read it from


class Plan(Probe, _Captured):
    action: str  # none, recover or refuse
    plan: str  # the plan as one line for the operator
    plan_lines: list[str]
    refusals: list[str]
    refusal_codes: list[str]
    reason: Reason | None  # the refusals as data
    damage: FileFaults | None
