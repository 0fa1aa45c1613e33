#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_catalog_info
short_description: List every copy of a store
version_added: 0.2.0
description:
  - Lists the snapshots, the increments as spans of time, the stores in incident folders, and Hermes' own copies.
  - With O(offsite), it also lists the copies off the host, without fetching them.
  - Snapshots and increments are compared with their checksums. Nothing is changed.
  - It fails if a folder or a manifest cannot be read, since the list may then be incomplete.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.folders
"""

EXAMPLES = r"""
- name: List the copies
  hermes_ops.statedb.statedb_catalog_info:
    path: ~/.hermes
  register: catalog
"""

RETURN = r"""
copies:
  description:
    - The copies, oldest first. Each has its C(kind), C(path), C(counts) and C(size), its time C(at) in Unix seconds,
      whether it was C(checked), and its C(problem) or null.
    - A backup has the C(state) of its last point, which is C(sound), C(unchecked) or C(in_doubt), and its C(doubts).
    - Increments also have the start of their span in C(since), and snapshots their C(label) and C(pinned).
  returned: if the store was found
  type: list
  elements: dict
restorable_at:
  description: The newest moment that a checked copy can restore, in Unix seconds, or null.
  returned: if the store was found
  type: float
not_checked:
  description: What could not be read.
  returned: if the store was found
  type: list
  elements: str
summary:
  description: The same as a table.
  returned: if the store was found
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog import listing
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access


def work(parameters: options.Parameters) -> options.Outgoing:
    result = listing.of(options.store(parameters, offsite_access.with_held_keys))
    if not result["not_checked"]:
        return result
    return {**result, "failed": True, "msg": "; ".join(result["not_checked"]), "code": "record_unreadable"}


def main() -> None:
    options.answer(
        AnsibleModule({**options.STORE, **options.FOLDERS, **options.OFFSITE}, supports_check_mode=True), work
    )


if __name__ == "__main__":
    main()
