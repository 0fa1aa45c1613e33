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
  - A damaged store fails the task. If only search is damaged, the snapshot gets fresh indexes and the task warns.
  - Nothing changes if the store is as the latest snapshot has it. No file is ever overwritten or removed.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
options:
  dest:
    description:
      - The folder for snapshots, which the Hermes user must be able to write. It is created if need be.
      - By default C(state-db-snapshots) beside the store, where a recovery looks for them.
    type: str
"""

EXAMPLES = r"""
- name: Take a snapshot before an upgrade
  hermes_ops.statedb.statedb_snapshot:
    path: ~/.hermes/state.db
"""

RETURN = r"""
snapshot:
  description: The new snapshot, or the latest one if nothing changed.
  returned: success
  type: str
  sample: /home/agent/.hermes/state-db-snapshots/state.db-20260301.gz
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
search_rebuilt:
  description: Whether the store's search was damaged, and was built again for the snapshot.
  returned: success
  type: bool
summary:
  description: The result in one line.
  returned: success
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.snapshots import take


def main() -> None:
    module = AnsibleModule({**options.STORE, "dest": {"type": "str"}}, supports_check_mode=True)

    def work(parameters: options.Parameters) -> dict[str, Any]:
        result = take.snapshot(options.store(parameters), parameters["dest"], dry_run=module.check_mode)
        for warning in result.pop("warnings"):
            module.warn(warning)
        return result

    options.answer(module, work)


if __name__ == "__main__":
    main()
