"""Checks a role's variables on the workstation, and works out what only the workstation knows."""

from __future__ import annotations

import os
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities, wording
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import deferral
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.answers import CheckedVariables
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.paths import from_here
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight import (
    commands,
    heartbeats,
    hooks,
    two_hosts,
    variables,
)
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.preflight.invocation import Invocation


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, arguments = self.validate_argument_spec({"role": {"choices": list(variables.ROLES), "required": True}})
        task_vars = task_vars or {}
        for warning in variables.misspelt(map(str, task_vars)):
            Display().warning(warning)
        try:
            return {"changed": False, **self._check(arguments["role"], task_vars)}
        except (StatedbError, AnsibleError) as error:
            return {"failed": not deferral.is_wanted(task_vars), "msg": str(error)}

    def _check(self, role: str, task_vars: dict[str, Any]) -> CheckedVariables:
        if role == variables.UPGRADE:
            task_vars = {**task_vars, **commands.read(task_vars, self._templar)}
        values = variables.read(role, task_vars, self._templar)
        invocation = Invocation(role, values, task_vars, self._templar, self._loader)
        command, report_dir = invocation.beginning(), from_here(values["report_dir"] or "statedb-reports")
        result = CheckedVariables(command=command, again=command, hint=None, report_dir=report_dir)
        if left_out := invocation.left_out():
            result["hint"] = f"Add your own -e for {', '.join(left_out)}. A value that may be secret is not printed."
        if role == variables.HEALTH:
            result["tolerated"] = variables.tolerated(values["tolerate"])
        if role == variables.WATCHDOG:
            result.update(self._for_watchdogs(values, task_vars))
        if role == variables.RECOVERY:
            result.update(self._for_recovery(values, task_vars, invocation))
        if role == variables.UPGRADE:
            result.update(self._for_upgrade(values, task_vars, invocation))
        if role == variables.MOVE:
            result.update(self._for_move(values, task_vars, invocation))
        if role == variables.OFFSITE:
            if task_vars.get("_statedb_is_a_rebuild") and task_vars.get("statedb_files"):
                raise StatedbError(
                    "statedb_files is set, but a rebuild brings back the whole home. Leave it out, or run "
                    "hermes_ops.statedb.restore. Nothing was changed."
                )
            result.update(self._for_offsite(values))
        if role in (variables.WATCHDOG, variables.OFFSITE):
            result["needs_restic"] = bool(values["offsite"] and not (values["restic_path"] or result.get("is_removal")))
        return result

    def _for_watchdogs(self, values: variables.Values, task_vars: dict[str, Any]) -> CheckedVariables:
        if values["watchdogs"] == "absent":
            return {"is_removal": True}
        for warning in heartbeats.shared_by_hosts(values["heartbeat_url"], task_vars, self._templar):
            Display().warning(warning)
        return {"is_removal": False, "has_one_heartbeat": heartbeats.is_one_for_all_homes(values["heartbeat_url"])}

    def _for_offsite(self, values: variables.Values) -> CheckedVariables:
        if not values["offsite"]:
            raise StatedbError(
                'statedb_offsite is not set. Set it for this host, as {repository: "...", password: "..."}. Nothing '
                "was changed."
            )
        quantities.retention(values["offsite_keep"], "statedb_offsite_keep")
        restore_from = str(values["restore_from"]) if values["restore_from"] else None
        return {"restore_from": restore_from, "expires_from": variables.expires_from(values)}

    def _for_recovery(
        self, values: variables.Values, task_vars: dict[str, Any], invocation: Invocation
    ) -> CheckedVariables:
        operation = values["operation"]
        if operation in ("restore", "rollback"):
            variables.require_files_as_meant(values["files"], map(str, task_vars))
        quantities.age(values["archive_after"], "statedb_archive_after")
        playbook = "maintenance" if operation == "compact" else operation
        return {
            "operation": "merge" if operation == "restore" and values["merge"] else operation,
            # YAML reads a bare date as a date or a number.
            "restore_from": str(values["restore_from"]) if values["restore_from"] else None,
            "again": wording.playbook(invocation.beginning_again(), playbook, task_vars["inventory_hostname"]),
            "has_extra_sources": bool(values["extra_sources"]),
            "expires_from": variables.expires_from(values) if operation == "erase" and values["offsite"] else None,
            "pull_dir": os.path.join(from_here(values["pull_dir"]), task_vars["inventory_hostname"])
            if values["pull_dir"]
            else None,
            **self._hooks(values, task_vars),
        }

    def _for_upgrade(
        self, values: variables.Values, task_vars: dict[str, Any], invocation: Invocation
    ) -> CheckedVariables:
        return {
            "again": wording.playbook(invocation.beginning_again(), "upgrade", task_vars["inventory_hostname"]),
            "upgrade_command": values["upgrade_command"],
            "downgrade_command": values["downgrade_command"],
            "goes_back": bool(values["go_back"]),
            **self._hooks(values, task_vars),
        }

    def _for_move(
        self, values: variables.Values, task_vars: dict[str, Any], invocation: Invocation
    ) -> CheckedVariables:
        two_hosts.check(values, task_vars)
        names = ("alerts", "heartbeat_url", "offsite")
        return {
            "move_from": values["move_from"],
            "move_to": values["move_to"],
            "again": f"{invocation.beginning_again()} {wording.COLLECTION}.move",
            "watching": [name for name in names if self._templar.template(task_vars.get(f"statedb_{name}"))],
            **self._hooks(values, task_vars),
        }

    def _hooks(self, values: variables.Values, task_vars: dict[str, Any]) -> CheckedVariables:
        return {
            "pre_stop_tasks": hooks.find("pre_stop_tasks", values["pre_stop_tasks"], task_vars, self._loader),
            "post_start_tasks": hooks.find("post_start_tasks", values["post_start_tasks"], task_vars, self._loader),
        }
