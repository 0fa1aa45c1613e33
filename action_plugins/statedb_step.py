"""One step of the role on one host. Each task costs Ansible a process and a line for every host, so there are few."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.steps import health, recovery, routine
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.steps.step import Step

STEPS = {
    "main": health.check,
    "fleet_report": health.report,
    "snapshot": routine.snapshot,
    "drill": routine.drill,
    "watchdogs": routine.watchdogs,
    "plan": recovery.plan,
    "recover": recovery.recover,
    "conclude": recovery.conclude,
}


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, arguments = self.validate_argument_spec({"step": {"choices": list(STEPS), "required": True}})
        step = Step(self, task_vars or {}, arguments["step"])
        try:
            STEPS[step.name](step)
        except StatedbError as error:
            return {"changed": step.result["changed"], "failed": True, "msg": str(error)}
        finally:
            step.remote.clean_up()
        return {**step.result, "ansible_facts": step.remote.facts}
