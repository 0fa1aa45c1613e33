#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_rebuild
short_description: Take one step of rebuilding a lost Hermes home from its copies off the host
version_added: 0.2.0
description:
  - The role C(hermes_ops.statedb.offsite) calls it for each O(step) in turn. Each step can be repeated, and finishes
    what a killed run has left.
  - It never overwrites. A home with conversations is refused, and other files that are in the way are set aside.
  - In check mode, only V(plan) does anything.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.services
  - hermes_ops.statedb.statedb.starting
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.long_work
options:
  offsite:
    required: true
  step:
    description:
      - V(plan) finds the homes and their copies, and changes nothing. V(fetch) restores one home beside its place, and
        builds and verifies its stores. V(install) moves it into place. V(start) starts its services.
    type: str
    choices: [plan, fetch, install, start]
    default: plan
  hermes_home:
    description: The home to rebuild. After V(plan), pass the C(home) and the C(user) that it returned.
    type: str
  copy_id:
    description: For V(fetch), the C(copy_id) that V(plan) returned.
    type: str
  confirm:
    description: The hosts that may be rebuilt although the lost one has only just sent a copy, and so may still run.
    type: list
    elements: str
    default: []
    version_added: 0.3.0
  rebuild_from:
    description: The lost host, as C(HOST), C(USER@HOST) or C(USER@HOST:HOME). By default, the C(host) of O(offsite).
    type: str
  restore_from:
    description: An earlier time in UTC, or V(latest).
    type: str
"""

EXAMPLES = r"""
- name: Ask what would come back
  hermes_ops.statedb.statedb_rebuild:
    offsite: "{{ {'repository': '/mnt/backup', 'password': vault_restic_password} | to_json }}"
    rebuild_from: agent-1
"""

RETURN = r"""
homes:
  description: Each C(home) that can be rebuilt, with its C(user), its C(copy_id), its C(stores) and a C(summary).
  returned: for O(step=plan)
  type: list
  elements: dict
problem:
  description: Why nothing can be rebuilt, or null. It does not fail the task, since root may yet be able to.
  returned: for O(step=plan)
  type: str
needs_root:
  description: Whether a call as root would find more, or be allowed more.
  returned: for O(step=plan)
  type: bool
summary:
  description: The lines for the operator.
  returned: for the other steps
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import operation, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild import plan, steps
from ansible_collections.hermes_ops.statedb.plugins.module_utils.rebuild.origin import LostHost
from ansible_collections.hermes_ops.statedb.plugins.module_utils.recovery.settings import Settings


def work(parameters: options.Parameters, *, check_mode: bool) -> options.Outgoing:
    settings, wanted = operation.settings({**parameters, "restore_from": None}), options.wanted(parameters)
    assert wanted.offsite
    origin = LostHost.parse(parameters["rebuild_from"], wanted.offsite.host)
    request = plan.RebuildRequest(
        wanted, settings.controls, wanted.offsite, origin, parameters["restore_from"], settings.confirm
    )
    if parameters["step"] == steps.PLAN:
        return plan.survey(request)
    return {"changed": True} if check_mode else steps.take(parameters["step"], request, settings, parameters["copy_id"])


def main() -> None:
    module = AnsibleModule(
        {
            "step": {"type": "str", "choices": list(steps.ALL), "default": steps.PLAN},
            **{name: {"type": "str"} for name in ("hermes_home", "copy_id", "rebuild_from", "restore_from")},
            **{name: setting.options_of(Settings)[name] for name in ("settle_seconds", "start_timeout", "confirm")},
            **options.HERMES,
            **options.FOLDERS,
            **options.SERVICES,
            **options.NEEDS_OFFSITE,
            **options.LONG_WORK,
        },
        required_if=[("step", step, ["hermes_home", "copy_id"]) for step in steps.ALL if step != steps.PLAN],
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: work(parameters, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
