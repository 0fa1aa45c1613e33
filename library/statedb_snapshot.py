#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_snapshot
short_description: Take a checked snapshot of a store in use
version_added: 0.1.0
description:
  - Writes a gzip file that plain C(gunzip) turns into a working store, with a manifest beside it.
  - The snapshot is the store as of one commit, whatever is written meanwhile. It passes every check of a full probe
    before it gets its name.
  - For a session store, the profile's other databases get a snapshot too, and Hermes' own files are saved. If one of
    those fails, the task warns.
  - A damaged store fails the task. If only search is damaged, the snapshot gets fresh indexes and the task warns.
  - Nothing changes if the store is as today's latest snapshot has it. No file is ever overwritten or removed.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.long_work
options:
  dest:
    description:
      - The folder for snapshots, which the Hermes user must be able to write. It is created if need be.
      - By default a folder in C(.statedb) beside the home, where a recovery looks for them.
    type: str
  lean:
    description:
      - Leave out the search indexes. Nothing changes if the rows are as the latest lean snapshot has them.
    type: bool
    default: false
  label:
    description:
      - A name for the snapshot. One is then always taken, can be restored by this name, and is kept until O(unpin).
    type: str
    version_added: 0.2.0
  accept:
    description:
      - Takes the store for true as it is. What it has lost since its backups, even in a wipe, is no longer reported.
    type: bool
    default: false
  unpin:
    description:
      - A label. No snapshot is taken, and those with this label are left to rotation.
    type: str
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Take a snapshot before an upgrade
  hermes_ops.statedb.statedb_snapshot:
    path: ~/.hermes/state.db
    label: before-upgrade
"""

RETURN = r"""
snapshot:
  description: The new snapshot, or the latest one if nothing changed.
  returned: success
  type: str
  sample: /home/agent/.statedb/hermes/default/state-db-snapshots/state.db-20260301.gz
sha256:
  description: The checksum of that file.
  returned: success
  type: str
size:
  description: Its size in bytes.
  returned: success
  type: int
counts:
  description: The sessions and messages in it.
  returned: success
  type: dict
search:
  description: Whether the search indexes in it are C(kept), C(rebuilt) because the store's are damaged, or C(none).
  returned: success
  type: str
suspect:
  description: Why it does not count as a good snapshot, or null. The store was wiped, or a process holds deleted files.
  returned: success
  type: str
databases:
  description: The snapshot of each other database, by its path within the profile.
  returned: success
  type: dict
  version_added: 0.3.0
problems:
  description: Why another database, or the files, could not be saved.
  returned: success
  type: list
  elements: str
  version_added: 0.3.0
unpinned:
  description: The snapshots that are no longer pinned. Only this and RV(summary) are returned then.
  returned: with O(unpin)
  type: list
  elements: str
  version_added: 0.2.0
summary:
  description: The result in one line.
  returned: success
  type: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import profile
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError


def main() -> None:
    spec = {
        **options.STORE,
        **options.FOLDERS,
        **options.LONG_WORK,
        **{name: {"type": "str"} for name in ("dest", "label", "unpin")},
        **{name: {"type": "bool", "default": False} for name in ("lean", "accept")},
    }
    module = AnsibleModule(spec, supports_check_mode=True)

    def work(parameters: options.Parameters) -> options.Outgoing:
        store, label = options.store(parameters, dest=parameters["dest"]), parameters["label"] or None
        if parameters["unpin"] and label:
            raise StatedbError("Both a label and one to unpin are set. Do one, and then the other.", code="bad_setting")
        if parameters["unpin"]:
            return profile.unpin(store, parameters["unpin"], dry_run=module.check_mode)
        return profile.snapshot(
            store, lean=parameters["lean"], dry_run=module.check_mode, label=label, accept=parameters["accept"]
        )

    options.answer(module, work)


if __name__ == "__main__":
    main()
