"""What the Ansible modules share: options, and the way that errors reach the operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import StatedbError
from ..hermes import discovery
from ..hermes.services import Controls
from ..hermes.store import Store
from ..host import worker
from ..incident import consent
from ..incident.settings import Settings
from ..remedies.recipe import OPERATIONS, RECOVER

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


# What the plan and the operation must both know.
OPERATION: Options = {
    "operation": {"type": "str", "choices": list(OPERATIONS), "default": RECOVER},
    **{name: {"type": "str"} for name in ("restore_from", "upload", "snapshot_dir", "work_dir")},
}


def store(parameters: Parameters) -> Store:
    named = {"user": parameters.get("hermes_user"), "python": parameters.get("hermes_python")}
    return discovery.store_at(parameters["path"], work_dir=parameters.get("work_dir"), **named)


def names(values: list[str] | None) -> list[str]:
    """Ansible splits `a, b` at the comma and keeps the space."""
    return [value.strip() for value in values or () if value.strip()]


def settings(parameters: Parameters) -> Settings:
    given = {
        name: parameters[name]
        for name in (
            "settle_seconds",
            "start_timeout",
            "command",
            "operation",
            "restore_from",
            "uploaded",
            "snapshot_dir",
            "host_name",
        )
        if parameters.get(name) is not None
    }
    return Settings(
        controls=Controls(names(parameters["services"]), parameters["stop_command"], parameters["start_command"]),
        accept_loss=consent.parse(parameters.get("accept_loss")),
        sources=names(parameters.get("extra_sources")),
        end_foreign_holders=parameters["end_foreign_holders"],
        upload_label=parameters.get("upload") and f"{parameters['upload']} from the workstation",
        confirm=names(parameters.get("confirm")),
        named_home=parameters.get("hermes_home"),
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
