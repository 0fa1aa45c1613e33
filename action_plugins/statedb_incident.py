"""The workstation's half of statedb_incident: it brings the copy that `upload` names to the host."""

from __future__ import annotations

import os
import posixpath
from typing import Any

from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.points import in_folders
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.snapshots import manifests
from ansible_collections.hermes_ops.statedb.plugins.module_utils.sqlitefile.pages import CONTENT
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.paths import from_here
from ansible_collections.hermes_ops.statedb.plugins.plugin_utils.relay import ModuleResult, Relay


class ActionModule(Relay):
    def relay(self, arguments: dict[str, Any]) -> ModuleResult:
        if not arguments.get("upload") or arguments.get("incident"):
            return super().relay(arguments)
        source = from_here(arguments["upload"])
        if not os.path.isfile(source) or not os.access(source, os.R_OK):
            reason = f"{source} is no file that can be read on the workstation. Correct statedb_restore_upload."
            return {"failed": True, "outcome": "refused", "msg": reason, "code": "no_copy"}
        if spoiled := next(
            (each.gap for each in in_folders([os.path.dirname(source)], None).all if each.source == source), None
        ):
            return {
                "failed": True,
                "outcome": "refused",
                "msg": f"{spoiled.reason}. Name another copy in statedb_restore_upload.",
                "code": "bad_checksum",
            }
        return super().relay({**arguments, "uploaded": self._upload(source)})

    def _upload(self, source: str) -> str:
        """Uploads a database with its sidecars or its manifest. Its path on the host is valid until the task ends."""
        folder = self._make_tmp_path()
        target: str = posixpath.join(folder, "uploaded.db")
        suffixes = [suffix for suffix in (*CONTENT, manifests.SUFFIX) if os.path.isfile(source + suffix)]
        sent = [self._transfer_file(source + suffix, target + suffix) for suffix in suffixes]
        self._fixup_perms2([folder, *sent], execute=False)
        return target
