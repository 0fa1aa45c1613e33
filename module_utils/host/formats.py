"""What root notes about the host itself."""

from typing import TypedDict


class RestartPolicies(TypedDict):
    format: int
    policies: dict[str, str]  # by container id, as `--restart` takes them
