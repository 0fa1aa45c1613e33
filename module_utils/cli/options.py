"""What the Ansible modules share: options, and the way that errors reach the operator."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .. import next_step
from ..catalog.offsite import refusals
from ..errors import StatedbError, explain
from ..hermes import discovery
from ..hermes.services import Controls
from ..hermes.store import HeldKeys, Store, Wanted
from ..host import restic
from ..process import background_job, engine_source, logind
from ..setting import names
from ..wording import ForPlaybooks

Options = dict[str, dict[str, Any]]
Parameters = dict[str, Any]
Outgoing = Mapping[str, Any]  # a result that will be returned as JSON

# Paths are `str`, since `path` would expand ~ to the home of root and not of the Hermes user.
HERMES: Options = {"hermes_user": {"type": "str"}, "hermes_python": {"type": "str"}}
STORE: Options = {"path": {"type": "str", "required": True}, **HERMES}
SERVICES: Options = {
    "services": {"type": "list", "elements": "str", "default": []},
    "stop_command": {"type": "str"},
    "start_command": {"type": "str"},
}
FOLDERS: Options = {"snapshot_dir": {"type": "str"}, "work_dir": {"type": "str"}}
# Ansible blanks out each no_log value wherever it occurs in a result, also within a path. The roles pass this as one
# JSON text, so a short password or a value such as `1` cannot garble the results.
OFFSITE: Options = {"offsite": {"type": "json", "no_log": True}}
NEEDS_OFFSITE: Options = {"offsite": {**OFFSITE["offsite"], "required": True}}
WATCHED: Options = {
    "watchdog_dir": {"type": "str"},
    "health_ignore": {"type": "list", "elements": "str", "default": []},
}
DISCOVERY: Options = {
    "hermes_home": {"type": "str"},
    "profiles": {"type": "list", "elements": "str", "default": []},
    **HERMES,
    **SERVICES,
    **FOLDERS,
}
# This option is handled on the workstation: see plugin_utils/relay.py.
PROGRESS: Options = {"show_progress": {"type": "bool", "default": False}}
LONG_WORK: Options = {"answer_after": {"type": "float"}, **PROGRESS}

# A worker's user can make it answer anything. Ansible would take these keys of a result as the host's variables, and
# so as orders for the tasks that run as root.
_ORDERS = ("ansible_facts", "ansible_stats", "add_host", "add_group")
_BETWEEN_LOOKS = 0.1


def store(parameters: Parameters, with_held_keys: HeldKeys | None = None, *, dest: str | None = None) -> Store:
    given = wanted(parameters)._replace(with_held_keys=with_held_keys, dest=dest)
    return discovery.store_at(parameters["path"], given)


def offsite(parameters: Parameters) -> restic.ResticSettings | None:
    return restic.ResticSettings.parse(json.loads(parameters["offsite"])) if parameters.get("offsite") else None


def incidents(entries: list[Parameters]) -> list[tuple[Store, str]]:
    if not all(each.get("path") and each.get("incident") for each in entries):
        raise StatedbError("Each incident needs the path of its store, and its id as incident.", code="bad_usage")
    return [(store(each), each["incident"]) for each in entries]


def controls(parameters: Parameters) -> Controls:
    return Controls(names(parameters["services"]), parameters["stop_command"], parameters["start_command"])


def wanted(parameters: Parameters) -> Wanted:
    return Wanted(
        user=parameters.get("hermes_user"),
        home=parameters.get("hermes_home"),
        python=parameters.get("hermes_python"),
        profiles=names(parameters.get("profiles")),
        work_dir=parameters.get("work_dir"),
        snapshot_dir=parameters.get("snapshot_dir"),
        offsite=offsite(parameters),
    )


def answer(module: Any, work: Callable[[Parameters], Outgoing]) -> None:
    """End an AnsibleModule with the work's result. A result with `failed` fails the task."""
    again, seconds, task = module.params.get("command"), module.params.get("answer_after"), partial(work, module.params)
    with next_step.worded_by(ForPlaybooks(again) if again else ForPlaybooks()):
        result = dict(_explained(partial(_in_background, task, seconds) if seconds else task))
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    finish = module.fail_json if result.pop("failed", False) else module.exit_json
    finish(**{"changed": False, **{name: value for name, value in result.items() if name not in _ORDERS}})


def start_in_background(work: Callable[[], Outgoing], has_begun: Callable[[], bool]) -> dict[str, Any]:
    """Starts a background job. Returns its name under `errand` once the work has begun, or its result if it ends."""
    result = _in_background(work, _BETWEEN_LOOKS, is_patient=True)
    while "errand" in result and not has_begun():
        result = background_job.follow(result["errand"], _BETWEEN_LOOKS)
    return result


def _in_background(work: Callable[[], Outgoing], seconds: float, *, is_patient: bool = False) -> dict[str, Any]:
    engine_source.sources()
    result = background_job.start(partial(_explained, work), seconds, is_patient=is_patient)
    # On such a host the job would be killed when this call's login ends, so wait for it here.
    if "errand" in result and logind.kills_at_logout():
        while "errand" in result:
            result = background_job.follow(result["errand"], 60)
    return result


def _explained(work: Callable[[], Outgoing]) -> Outgoing:
    try:
        with refusals.collected() as refused:
            result = work()
    except Exception as error:
        failure = explain(error)
        steps = next_step.worded(failure.steps)
        result = {"failed": True, "msg": str(failure), "code": failure.code, "next_steps": steps}
    return {**result, "refused_keys": list(refused.values())} if refused else result
