"""Says `failed_when: false` for all our tasks in a block, which Ansible has no keyword for.

Under a block that sets the variable, a task that has failed ends as `ok`, and only its `msg` shows the failure. The
role's report then tells of it, leaves statedb_results, and fails the host. `ignore_errors` would print each failure as
JSON, and `rescue` would skip the other stores.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

VARIABLE = "_statedb_defer_failures"


def is_wanted(task_vars: Mapping[str, Any]) -> bool:
    return task_vars.get(VARIABLE) is True


def applied(result: Mapping[str, Any]) -> dict[str, Any]:
    return {**{name: value for name, value in result.items() if name != "exception"}, "failed": False}
