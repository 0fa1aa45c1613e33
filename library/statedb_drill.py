#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_drill
short_description: Prove that a store's newest snapshots can be restored
version_added: 0.1.0
description:
  - Restores the newest good snapshot of each kind, full and lean, and the newest increments, into scratch space.
    Hermes' own code then opens each result, counts its messages, searches for words from them, and stores and finds a
    new message.
  - It also restores and verifies the newest point of each other database of the profile, and of Hermes' own files.
  - It compares each archive of conversations with its checksum, and Hermes tries the newest.
  - With O(offsite), it does the same with the newest copy off the host, and downloads the archives there.
  - The live store is not touched and nothing is left behind, so it does the same in check mode.
  - It fails if there is no good snapshot, if Hermes' interpreter is not found, or if a snapshot does not pass.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.long_work
options:
  src:
    description:
      - The folder of the snapshots. By default a folder in C(.statedb) beside the home.
    type: str
"""

EXAMPLES = r"""
- name: Prove the snapshots
  hermes_ops.statedb.statedb_drill:
    path: ~/.hermes
"""

RETURN = r"""
passed:
  description: Whether every snapshot that was tried passed.
  returned: if there is a snapshot
  type: bool
drills:
  description:
    - For each C(snapshot), its C(database), C(kind), C(counts) and C(age_seconds), the C(seconds) that the drill took,
      and the C(problem) or null.
  returned: if there is a snapshot
  type: list
  elements: dict
summary:
  description: A line for each. The other databases and the files share one, unless they fail.
  returned: if there is a snapshot
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups import drill
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access


def work(parameters: options.Parameters) -> options.Outgoing:
    result = drill.drill(options.store(parameters, offsite_access.with_held_keys, dest=parameters["src"]))
    return result if result["passed"] else {**result, "failed": True, "msg": " ".join(result["summary"])}


def main() -> None:
    spec = {**options.STORE, **options.FOLDERS, **options.OFFSITE, **options.LONG_WORK, "src": {"type": "str"}}
    options.answer(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
