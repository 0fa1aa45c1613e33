"""The workstation's half of statedb_pull. Ansible's own `fetch` loads a whole file into memory under `become`."""

from __future__ import annotations

import os
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError, explain
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.paths import from_here
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull import pull
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.pull_archives import pull_archives
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.relay import ModuleResult, Relay


class ActionModule(Relay):
    _supports_async = False

    def relay(self, arguments: dict[str, Any]) -> ModuleResult:
        def on_host(**more: Any) -> ModuleResult:
            answer = self.call({**arguments, **more})
            if answer.get("failed"):
                raise StatedbError(str(answer.get("msg")), code=answer.get("code"))
            return answer

        def read(name: str, offset: int) -> str:
            return str(on_host(piece_of=name, piece_at=offset)["piece"])

        try:
            listed = on_host()
            days = quantities.count(listed["keep"], "statedb_pull_keep")
            dest = os.path.join(from_here(arguments["dest"]), *map(_folder_name, arguments.get("subfolders", ())))
            pulled = pull(listed["offered"], dest, days, read, dry_run=self._task.check_mode)
            return dict(pull_archives(listed["archives"], dest, read, pulled, dry_run=self._task.check_mode))
        except (StatedbError, OSError) as error:
            failure = explain(error)
            return {"failed": True, "msg": str(failure), "code": failure.code}


def _folder_name(name: str) -> str:
    """Rejects a name from the host that would lead out of that host's folder on the workstation."""
    if name in ("", ".", "..") or "/" in name:
        raise StatedbError(
            f"The host names a home or a profile {name!r}, which no folder can be called. Check the host."
        )
    return name
