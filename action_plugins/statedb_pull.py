"""The workstation's half of statedb_pull."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import transfers
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.remote import Remote


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        remote = Remote(self, task_vars or {})
        try:
            return transfers.pull(remote, self._task.args, dry_run=self._task.check_mode)
        finally:
            remote.clean_up()
