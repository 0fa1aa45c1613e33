#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_fd_check
short_description: List the processes that hold a store or its sidecars
version_added: 0.1.0
description:
  - Finds every descriptor and mapping of the store, its C(-wal), C(-shm) and C(-journal), without opening any of them.
  - Whether a file was deleted or replaced under its holder is decided by device and inode.
  - It warns of a holder that has lost its locks, under which the next visitor would delete the WAL.
  - Without root it sees the user's own processes and the kernel's lock table, and says so.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
"""

EXAMPLES = r"""
- name: Look for processes on deleted sidecars
  hermes_ops.statedb.statedb_fd_check:
    path: /home/agent/.hermes/state.db
  become: true
  register: handles
  failed_when: handles.verdict != 'healthy'
"""

RETURN = r"""
verdict:
  description: V(unknown) means that the lock table shows a holder which cannot be inspected.
  returned: success
  type: str
  choices: [stale_handles, unknown, healthy]
findings:
  description:
    - All that is wrong, worst first. Each has a C(verdict), the C(check) that found it and a C(message).
  returned: success
  type: list
  elements: dict
advisories:
  description:
    - One for each holder that has lost its locks, with the C(check) V(lost_locks) and a C(message) that has the remedy.
      They do not change the verdict.
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
holders:
  description: One entry for each process.
  returned: success
  type: list
  elements: dict
  contains:
    pid:
      description: Its process id.
      type: int
    user:
      description: The user that it runs as.
      type: str
    command:
      description: The program's name. Its arguments are left out, since they can hold a prompt.
      type: str
    unit:
      description: Its systemd unit, or null.
      type: str
    stale:
      description: Whether it holds a deleted or replaced file.
      type: bool
    handles:
      description:
        - Each with the C(file), C(via) (descriptor, mapping or lock), C(state) (current, deleted or replaced),
          C(inode) and C(fd).
      type: list
      elements: dict
complete:
  description: Whether every process on the host could be inspected.
  returned: success
  type: bool
not_checked:
  description: What could not be seen, and why.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.health import handles


def main() -> None:
    module = AnsibleModule({"path": options.STORE["path"]}, supports_check_mode=True)
    options.answer(module, lambda parameters: handles.check(options.store(parameters).path))


if __name__ == "__main__":
    main()
