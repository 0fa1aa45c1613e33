"""Prints what a role's tasks have registered, saves the reports, and gives the role its statedb_results."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import screen
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.paths import from_here
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results import (
    erasure,
    health,
    move,
    offsite,
    recovery,
    routine,
    upgrade,
)
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.results.told import Given

FLEET = "fleet"
OF_A_HOST = {
    "health": health.of_host,
    "snapshots": routine.snapshots,
    "drills": routine.drills,
    "catalogs": routine.catalogs,
    "watchdogs": routine.watchdogs,
    "plan": recovery.plan,
    "recovery": recovery.ending,
    "backups": routine.backups,
    "rebuild_plan": offsite.rebuild_plan,
    "rebuilds": offsite.rebuilds,
    "erasure_plan": erasure.plan,
    "erasure": erasure.ending,
    "expiries": offsite.expiries,
    "move_plan": move.plan,
    "move": move.ending,
    "upgrade_plan": upgrade.plan,
    "upgrade": upgrade.ending,
}
OPTIONS = {
    "of": {"type": "str", "choices": [*OF_A_HOST, FLEET], "required": True},
    "checked": {"type": "dict", "default": {}},
    "results": {"type": "dict", "default": {}},
    "dest": {"type": "str"},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, options = self.validate_argument_spec(OPTIONS)
        task_vars, check_mode = task_vars or {}, bool(self._task.check_mode)
        if options["of"] == FLEET:
            folder = from_here(options["dest"]) if options["dest"] and not check_mode else None
            lines = health.table(task_vars["ansible_play_hosts_all"], task_vars.get("ansible_limit"), folder)
            screen.show(lines)
            return {"changed": False, "summary": lines}
        given = Given(task_vars["inventory_hostname"], check_mode, options)
        told = OF_A_HOST[options["of"]](given)
        screen.say(given.host, told.lines)
        # Ansible shows a diff only for a changed task, and never for a `no_log` task such as the one that deploys.
        changed = bool(self._task.diff and told.more.get("diff"))
        return {"changed": changed, "stores": told.stores, "summary": told.lines, "failure": told.failure, **told.more}
