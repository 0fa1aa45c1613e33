"""The workstation's half of statedb_incident: it brings the copy that `upload` names to the host."""

from __future__ import annotations

import os
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        try:
            if arguments.get("upload") and not arguments.get("incident"):
                # A playbook's own folder is no place where an operator would think a relative path begins.
                source = os.path.join(os.environ.get("PWD", "."), os.path.expanduser(arguments["upload"].strip()))
                if not os.path.isfile(source) or not os.access(source, os.R_OK):
                    reason = f"{source} is no file that can be read on the workstation. Correct statedb_restore_upload."
                    return {"failed": True, "outcome": "refused", "msg": reason}
                arguments["uploaded"] = self._upload(source)
            background = self._task.async_val and not self._connection.has_native_async
            return dict(
                self._execute_module(
                    "hermes_ops.statedb.statedb_incident", arguments, task_vars=task_vars, wrap_async=background
                )
            )
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    def _upload(self, source: str) -> str:
        shell = self._connection._shell
        folder = shell.tmpdir or self._make_tmp_path()
        target = shell.join_path(folder, "uploaded.db")
        suffixes = [suffix for suffix in ("", "-wal", "-journal") if os.path.isfile(source + suffix)]
        sent = [self._transfer_file(source + suffix, target + suffix) for suffix in suffixes]
        self._fixup_perms2([folder, *sent], execute=False)
        return str(target)
