#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_discover
short_description: Find the Hermes stores on a host, and plan for them
version_added: 0.1.0
description:
  - Finds Hermes' users, homes, profiles, interpreters and services, from C(~/.hermes) of each account, running
    processes, systemd units and containers. A profile that never had a store is skipped.
  - It changes nothing.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.operation
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.discovery
  - hermes_ops.statedb.statedb.watched
  - hermes_ops.statedb.statedb.long_work
options:
  examine:
    description:
      - V(quick) adds the C(verdict) of a quick probe.
      - V(plan) adds a full probe, and what a recovery would do or why it would refuse.
    type: str
    choices: [none, quick, plan]
    default: none
"""

EXAMPLES = r"""
- name: See what a recovery would do to every store
  hermes_ops.statedb.statedb_discover:
    examine: plan
  become: true
  register: hermes
"""

RETURN = r"""
stores:
  description:
    - Each with its C(path), C(home), C(profile), C(user), C(hermes_python) and running C(services), and a
      C(label) for its home that is unique on the host.
    - With O(examine=plan), also C(action) (none, recover or refuse), C(plan) and C(refusals) with their
      C(refusal_codes), the C(damage) for M(hermes_ops.statedb.statedb_incident), and in C(latest) the results of the
      last week's healings and of its last incident.
    - With O(examine=quick), also the C(verdict), and in C(healings) the results of the last week's healings.
  returned: success
  type: list
  elements: dict
others:
  description:
    - With O(examine=plan), the same for the other databases that the operation is about, and for Hermes' own files.
      A recovery is not about those that are healthy.
    - C(database) is the path within the profile, or null for the files. C(named_path) is the C(path) for
      M(hermes_ops.statedb.statedb_incident).
    - RV(stores) then lacks a session store that the operation leaves alone.
  returned: success
  type: list
  elements: dict
  version_added: 0.3.0
homes:
  description: Each C(home) with its C(user) and the paths of its C(stores), also one that has no store yet.
  returned: success
  type: list
  elements: dict
needs_root:
  description: Whether a call as root would find more, or be allowed more.
  returned: success
  type: bool
ran_as:
  description: The user that the module ran as.
  returned: success
  type: str
  version_added: 0.2.0
not_checked:
  description: The other users' Hermes, which only root could reach.
  returned: success
  type: list
  elements: str
problem:
  description: Why no store was found, or null. It does not fail the task, since root may yet find one.
  returned: success
  type: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import operation, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli.host_info import plan
from ansible_collections.hermes_ops.statedb.plugins.module_utils.setting import names


def discover(parameters: options.Parameters) -> options.Outgoing:
    watched = names(parameters["health_ignore"]), parameters["watchdog_dir"]
    return plan.survey(options.wanted(parameters), operation.settings(parameters), parameters["examine"], *watched)


def main() -> None:
    examine = {"type": "str", "choices": [plan.NONE, plan.QUICK, plan.PLAN], "default": plan.NONE}
    spec = {"examine": examine, **options.DISCOVERY, **options.OFFSITE, **operation.OPTIONS, **options.LONG_WORK}
    options.answer(AnsibleModule({**spec, **options.WATCHED}, supports_check_mode=True), discover)


if __name__ == "__main__":
    main()
