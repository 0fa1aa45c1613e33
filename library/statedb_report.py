#!/usr/bin/python
# It runs on the workstation: see action_plugins/statedb_report.py.

DOCUMENTATION = r"""
module: statedb_report
short_description: Print and save what a role has found and done
version_added: 0.2.0
description:
  - Turns the results that a role has registered into lines for the operator, and into reports on the workstation.
  - It calls no module and fails no host. It is a part of the roles, and what it takes may change with them.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
options:
  of:
    description:
      - What is reported. V(fleet) is the table of all the hosts for which V(health) has run.
    type: str
    choices: [health, snapshots, drills, catalogs, watchdogs, plan, recovery, backups, rebuild_plan, rebuilds,
      erasure_plan, erasure, expiries, move_plan, move, upgrade_plan, upgrade, fleet]
    required: true
  checked:
    description:
      - The result of M(hermes_ops.statedb.statedb_preflight).
    type: dict
    default: {}
  results:
    description:
      - The registered results of the role's other tasks.
    type: dict
    default: {}
  dest:
    description:
      - For V(fleet), the folder on the workstation where the report is saved.
    type: str
"""

EXAMPLES = r"""
- name: Print the table of the fleet
  hermes_ops.statedb.statedb_report:
    of: fleet
  run_once: true
"""

RETURN = r"""
stores:
  description: What the role leaves as C(statedb_results).
  returned: except for O(of=fleet)
  type: list
  elements: dict
failure:
  description: Why the role is to fail the host, or null.
  returned: except for O(of=fleet)
  type: str
summary:
  description: The lines that it printed.
  returned: success
  type: list
  elements: str
"""
