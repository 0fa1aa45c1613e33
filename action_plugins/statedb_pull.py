"""The workstation's half of statedb_pull. Ansible's own `fetch` loads a whole file into memory under `become`."""

from __future__ import annotations

import os
from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import worker
from ansible_collections.hermes_ops.statedb.plugins.module_utils.snapshots import transfer


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)

        def on_host(**more: Any) -> dict[str, Any]:
            answer = self._execute_module(
                "hermes_ops.statedb.statedb_pull", {**self._task.args, **more}, task_vars=task_vars
            )
            if answer.get("failed"):
                raise StatedbError(answer.get("msg"))
            return dict(answer)

        def read(name: str, offset: int) -> str:
            return str(on_host(piece_of=name, piece_at=offset)["piece"])

        try:
            listed = on_host()
            dest = os.path.abspath(os.path.expanduser(self._task.args["dest"]))
            days = quantities.count(listed["keep"], "statedb_pull_keep")
            return transfer.pull(listed["offered"], dest, days, read, dry_run=self._task.check_mode)
        except (StatedbError, OSError) as error:
            return {"failed": True, "msg": str(worker.explain(error))}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
