"""What the Ansible modules share: options, and the way that errors reach the operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import StatedbError
from ..hermes import discovery
from ..hermes.services import Controls
from ..hermes.store import Store
from ..host import worker
from ..incident.settings import Settings, parse_consent

Options = dict[str, dict[str, Any]]
Parameters = dict[str, Any]

# Paths are `str`, since `path` would expand ~ to the home of root and not of the Hermes user.
HERMES: Options = {"hermes_user": {"type": "str"}, "hermes_python": {"type": "str"}}
STORE: Options = {"path": {"type": "str", "required": True}, **HERMES}
SERVICES: Options = {
    "services": {"type": "list", "elements": "str", "default": []},
    "stop_command": {"type": "str"},
    "start_command": {"type": "str"},
    "end_foreign_holders": {"type": "bool", "default": False},
}


def store(parameters: Parameters) -> Store:
    return discovery.store_at(
        parameters["path"], user=parameters.get("hermes_user"), python=parameters.get("hermes_python")
    )


def names(values: list[str] | None) -> list[str]:
    """Ansible splits `a, b` at the comma and keeps the space."""
    return [value.strip() for value in values or () if value.strip()]


def settings(parameters: Parameters) -> Settings:
    given = {
        name: parameters[name]
        for name in ("settle_seconds", "start_timeout", "command")
        if parameters.get(name) is not None
    }
    return Settings(
        controls=Controls(names(parameters["services"]), parameters["stop_command"], parameters["start_command"]),
        accept_loss=parse_consent(parameters.get("accept_loss")),
        sources=names(parameters.get("extra_sources")),
        end_foreign_holders=parameters["end_foreign_holders"],
        **given,
    )


def answer(module: Any, work: Callable[[Parameters], dict[str, Any]]) -> None:
    """End an AnsibleModule with the work's result. A result with `failed` fails the task."""
    try:
        result = work(module.params)
    except (StatedbError, OSError) as error:
        result = {"failed": True, "msg": str(worker.explain(error))}
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    finish = module.fail_json if result.pop("failed", False) else module.exit_json
    finish(**{"changed": False, **result})
