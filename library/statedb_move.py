#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_move
short_description: Take one step of moving a Hermes home to another host
version_added: 0.3.0
description:
  - The role C(hermes_ops.statedb.move) calls it for each O(step) in turn, on the old host or on the new one. Each step
    can be repeated, and finishes what a killed run has left.
  - The old host starts Hermes again only if the new one cannot be running it, and the new one only if the old one is
    stopped for good.
  - In check mode, only the two plans do anything.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.starting
  - hermes_ops.statedb.statedb.long_work
options:
  step:
    description:
      - V(plan_old) and V(plan_new) change nothing. The new host then does V(prepare), V(check) and V(start), and the
        old one V(stop), V(release) and V(finish). After a failure, the new host does V(withdraw), and the old one
        V(resume).
      - V(copy) and V(copy_back) run on both hosts in one task, which must have C(no_log) and pipelining. The
        workstation passes the bytes from one to the other, with V(begin), V(send) and V(receive), or with
        V(begin_back), V(send_back) and V(take_back).
      - After V(copy_back), the old host adds the new one's messages to its stores with V(merge_back), and the new one
        notes that with V(forget_merged).
      - V(read_jobs) returns the settings of the old host's watchdogs, and V(protect) installs them on the new one.
    type: str
    required: true
    choices: [plan_old, plan_new, begin, send, stop, release, finish, resume, take_back, merge_back, prepare, receive,
              check, start, withdraw, begin_back, send_back, forget_merged, read_jobs, protect, copy, copy_back]
  move_from:
    description: The old host's name in the inventory.
    type: str
    required: true
  move_to:
    description: The new host's name in the inventory.
    type: str
    required: true
  hermes_home:
    description: The home on this host. After the plan, pass the C(home) and the C(user) of its RV(standing).
    type: str
  other:
    description: The last RV(standing) of the other host.
    type: dict
  piece:
    description: What the other host has sent.
    type: str
  watchdog_dir:
    description: The folder that has the watchdogs' folder for this home.
    type: str
  playbook_command:
    description: For V(protect), how the commands in an alert begin.
    type: str
    default: ansible-playbook
  end_foreign_holders:
    description: Whether to end the Hermes user's other processes that have a store open.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Ask what would move
  hermes_ops.statedb.statedb_move:
    step: plan_old
    move_from: agent-1
    move_to: agent-2
"""

RETURN = r"""
standing:
  description: How far this host has come, with its C(state), C(home) and C(user). It is for O(other) of the other host.
  returned: success
  type: dict
problem:
  description: Why the home cannot move, or null. It does not fail the task, since root may yet be able to.
  returned: for the plans
  type: str
needs_root:
  description: Whether a call as root would find more, or be allowed more.
  returned: for the plans
  type: bool
summary:
  description: The lines for the operator.
  returned: when there are any
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import operation, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.errors import StatedbError
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move import steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.move.site import MoveRequest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings

READ_JOBS = "read_jobs"
PROTECT = "protect"
OF_THE_WORKSTATION = ("copy", "copy_back")


def work(parameters: options.Parameters, *, check_mode: bool) -> options.Outgoing:
    step, folder, piece = parameters["step"], parameters["watchdog_dir"], parameters["piece"]
    hosts = parameters["move_from"], parameters["move_to"]
    request = MoveRequest(options.wanted(parameters), operation.settings(parameters), *hosts)
    if step in OF_THE_WORKSTATION:
        raise StatedbError(f"The step {step} needs the collection's action plugin.", code="bad_usage")
    if check_mode and step not in (steps.PLAN_OLD, steps.PLAN_NEW):
        return {"changed": True}
    if step not in (steps.PLAN_OLD, READ_JOBS, PROTECT):
        return steps.take(step, request, parameters["other"], piece)
    # A host compiles what a call imports, and four calls fall into the outage.
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import main as command
    from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import moved_jobs

    if step == PROTECT:
        return moved_jobs.protect(request, piece, folder, parameters["playbook_command"], command.__name__)
    return moved_jobs.read(request, folder) if step == READ_JOBS else moved_jobs.plan(request, folder)


def main() -> None:
    module = AnsibleModule(
        {
            "step": {"type": "str", "choices": [*steps.ALL, READ_JOBS, PROTECT, *OF_THE_WORKSTATION], "required": True},
            **{name: {"type": "str", "required": True} for name in ("move_from", "move_to")},
            **{name: {"type": "str"} for name in ("hermes_home", "watchdog_dir")},
            "other": {"type": "dict"},
            "piece": {"type": "str", "no_log": True},
            "playbook_command": {"type": "str", "default": "ansible-playbook"},
            "end_foreign_holders": operation.OPTIONS["end_foreign_holders"],
            **{name: setting.options_of(Settings)[name] for name in ("settle_seconds", "start_timeout")},
            **options.HERMES,
            **options.FOLDERS,
            **options.SERVICES,
            **options.LONG_WORK,
        },
        required_if=[
            *(("step", step, ["piece"]) for step in ("receive", "take_back", PROTECT)),
            *(("step", step, ["other"]) for step in ("begin", "send", "stop", "release", "finish", "start")),
            *(("step", step, ["other"]) for step in ("merge_back", "forget_merged")),
        ],
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: work(parameters, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
