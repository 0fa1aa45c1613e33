#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_probe
short_description: Give a verdict on a Hermes session store
version_added: 0.1.0
description:
  - Checks one store and returns one verdict with its evidence. A bad verdict does not fail the task.
  - The store is only read, and never by SQLite. Deep checks run on a private copy beside it, which is removed.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
options:
  depth:
    description:
      - V(full) reads every page and row, and checks integrity, foreign keys, the search indexes, real searches and a
        committed write. It needs free space for one copy of the store.
      - V(quick) reads the header, the WAL, the schema, the stale-search markers and both ends of each tree.
      - Both check handles, owner and mode, free space and the advisories.
    type: str
    choices: [quick, full]
    default: full
"""

EXAMPLES = r"""
- name: Probe the store
  hermes_ops.statedb.statedb_probe:
    path: ~/.hermes/state.db
  register: probe
  failed_when: probe.verdict != 'healthy'
"""

RETURN = r"""
verdict:
  description: The first of these that any finding has.
  returned: success
  type: str
  choices: [wiped, damaged, stale_handles, not_writable, search_damaged, unknown, healthy]
findings:
  description:
    - All that is wrong, worst first. Each has a C(verdict), the C(check) that found it and a C(message).
    - One about pages adds the C(table) that they belong to, C(page_count) and the first C(pages).
  returned: success
  type: list
  elements: dict
advisories:
  description: Risks that do not change the verdict, each with a C(check) and a C(message).
  returned: success
  type: list
  elements: dict
not_checked:
  description: What this probe could not or did not look at.
  returned: success
  type: list
  elements: str
summary:
  description: The result in one line.
  returned: success
  type: str
counts:
  description: Sessions and messages on the tables' own pages. A table with lost pages is left out.
  returned: success, at full depth
  type: dict
holders:
  description: The processes that hold the store, as M(hermes_ops.statedb.statedb_fd_check) gives them.
  returned: success
  type: list
  elements: dict
takes_writes:
  description:
    - Whether a write to the copy could be committed.
    - It is null if that was not tried, or if only Hermes' SQLite could tell.
  returned: success
  type: bool
size:
  description: Bytes in the store and its WAL.
  returned: success
  type: int
free_bytes:
  description: Bytes free on its filesystem.
  returned: success
  type: int
owner:
  description: The store's owner.
  returned: success
  type: str
mode:
  description: The store's mode, in octal.
  returned: success
  type: str
hermes_python:
  description: Hermes' interpreter; null if it was not found.
  returned: success
  type: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import probe
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import store_probe


def main() -> None:
    depth = {"type": "str", "choices": list(probe.DEPTHS), "default": probe.FULL}
    module = AnsibleModule({**options.STORE, **options.FOLDERS, "depth": depth}, supports_check_mode=True)

    def work(parameters: options.Parameters) -> options.Outgoing:
        return store_probe.examine_named(options.store(parameters), parameters["depth"])

    options.answer(module, work)


if __name__ == "__main__":
    main()
