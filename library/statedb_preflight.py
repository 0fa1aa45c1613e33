#!/usr/bin/python
# It runs on the workstation: see action_plugins/statedb_preflight.py.

DOCUMENTATION = r"""
module: statedb_preflight
short_description: Check a role's variables before it goes to the host
version_added: 0.2.0
description:
  - Checks the variables against the role's argument specs, and answers in one sentence that shows no secret. It warns
    of a misspelt variable, and of a heartbeat that hosts share.
  - It finds the operator's task files, and works out how a printed command must begin.
  - It runs on the workstation, and is a part of the roles. What it returns may change with them.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
options:
  role:
    description:
      - The role whose variables are checked.
    type: str
    choices: [health, snapshot, watchdog, upgrade, move, recovery, offsite]
    required: true
"""

EXAMPLES = r"""
- name: Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: health
  register: checked
"""

RETURN = r"""
command:
  description: How a command for one of the playbooks begins, with this run's inventory and options.
  returned: success
  type: str
again:
  description: The command that runs this same operation on this host.
  returned: success, for O(role=recovery) and O(role=upgrade)
  type: str
"""
