#!/usr/bin/python
# It runs on the workstation: see action_plugins/statedb_step.py.

DOCUMENTATION = r"""
module: statedb_step
short_description: Take one step of the statedb role
version_added: 0.1.0
description:
  - Reads the role's variables, calls the other modules, and prints their progress and their results.
  - It becomes root only where the login user cannot do the work.
  - It is a part of the role, and of no use without that.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
options:
  step:
    description:
      - The role's entry point, or V(fleet_report), which follows V(main).
    type: str
    choices: [main, fleet_report, snapshot, drill, watchdogs, plan, recover, conclude]
    required: true
"""

EXAMPLES = r"""
- name: Use it through the role
  ansible.builtin.import_role:
    name: hermes_ops.statedb.statedb
    tasks_from: snapshot
"""

RETURN = r"""
summary:
  description: The lines that it printed.
  returned: success
  type: list
  elements: str
"""
