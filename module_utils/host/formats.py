"""What root notes about the host itself, and the plan of a rewrite of several files."""

from typing import TypedDict

REWRITE_FORMAT = 1


class RestartPolicies(TypedDict):
    format: int
    policies: dict[str, str]  # by container id, as `--restart` takes them


class RewritePlan(TypedDict):
    """The paths are within the folder that is being rewritten."""

    format: int
    put: dict[str, str]  # the place of each draft
    remove: list[str]
