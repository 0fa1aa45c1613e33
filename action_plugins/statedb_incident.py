"""The workstation's half of statedb_incident: it brings the copy that `upload` names to the host."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils import transfers
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.remote import Remote


class ActionModule(ActionBase):  # type: ignore[misc]
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, remote = dict(self._task.args), Remote(self, task_vars or {})
        try:
            if arguments.get("upload") and not arguments.get("incident"):
                arguments["uploaded"] = transfers.upload(self, arguments["upload"])
            background = bool(self._task.async_val) and not self._connection.has_native_async
            return remote.call("statedb_incident", arguments, in_background=background)
        except StatedbError as error:
            return {"failed": True, "outcome": "refused", "msg": str(error)}
        finally:
            if not self._task.async_val:
                remote.clean_up()
