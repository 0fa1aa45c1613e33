#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_incident_info
short_description: Tell how far a recovery is, and wait for one of its steps
version_added: 0.2.0
description:
  - Reads the journals of the incidents that M(hermes_ops.statedb.statedb_incident) is installing.
  - It changes nothing. The recovery goes on whether or not anyone follows it.
  - With O(wait_for), it fails if that step has failed.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.progress
options:
  incidents:
    description:
      - Each with the C(path) of its store, its id as C(incident), and if need be the C(hermes_user).
    type: list
    elements: dict
    required: true
  wait_for:
    description:
      - Return when every incident is past this step, or has ended before it.
    type: str
    choices: [stop, catch_up, swap, start, verify, command, migrate, go_back]
  seconds:
    description:
      - How long to wait at most.
    type: float
    default: 30
"""

EXAMPLES = r"""
- name: Wait until Hermes has been started again
  hermes_ops.statedb.statedb_incident_info:
    incidents:
      - path: ~/.hermes
        incident: "{{ prepared.incident }}"
    wait_for: start
    show_progress: true
"""

RETURN = r"""
incidents:
  description:
    - Each with its C(path), its C(incident), and its C(outcome), which is null until it has ended.
    - C(steps) says of each step whether it is C(waiting), C(running), C(done), C(failed) or C(not_reached).
  returned: if the journals can be read
  type: list
  elements: dict
progress:
  description: What is being waited for.
  returned: if the time ran out first
  type: str
  sample: stopping Hermes
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery import journal_progress


def look(parameters: options.Parameters) -> options.Outgoing:
    step = parameters["wait_for"]
    found = journal_progress.wait(options.incidents(parameters["incidents"]), step, parameters["seconds"])
    failed = [each["path"] for each in found if step and each["steps"].get(step) == journal_progress.FAILED]
    if failed:
        return {"incidents": found, "failed": True, "msg": f"The step {step} failed for {', '.join(failed)}."}
    if step and journal_progress.is_pending(found, step):
        return {"incidents": found, "progress": journal_progress.DOING[step]}
    return {"incidents": found}


def main() -> None:
    spec = {
        "incidents": {"type": "list", "elements": "dict", "required": True},
        "wait_for": {"type": "str", "choices": list(journal_progress.DOING)},
        "seconds": {"type": "float", "default": 30},
        **options.PROGRESS,
    }
    options.answer(AnsibleModule(spec, supports_check_mode=True), look)


if __name__ == "__main__":
    main()
