"""The role's variables, checked and converted by its argument specs."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils.errors import StatedbError

PREFIX = "statedb_"

_SPECS = Path(__file__).absolute().parents[3] / "roles" / "statedb" / "meta" / "argument_specs.yml"


def read(entry_point: str, task_vars: dict[str, Any], templar: Any) -> dict[str, Any]:
    """By their names without the prefix, which are those of the modules' options."""
    options = specs()[entry_point]["options"]
    given = {name: templar.template(task_vars[name]) for name in options if name in task_vars}
    checked = ArgumentSpecValidator(options).validate(given)
    if checked.error_messages:
        raise StatedbError(f"{'; '.join(checked.error_messages).rstrip('.')}. Correct that; nothing was changed.")
    return {name.removeprefix(PREFIX): value for name, value in checked.validated_parameters.items()}


@cache
def specs() -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(_SPECS.read_text(encoding="utf-8"), loader)["argument_specs"])
