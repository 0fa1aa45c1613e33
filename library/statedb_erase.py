#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_erase
short_description: Take one step of erasing conversations from every copy of a store
version_added: 0.3.0
description:
  - The step V(choose) comes first. M(hermes_ops.statedb.statedb_incident) with C(operation=erase) then builds and
    installs a store without the RV(sessions) that it returns. The other steps follow, in the order of O(step).
  - A step that cannot reach something does not fail. It names that in RV(left), and the erasure is complete only if no
    step has left anything. Each step can be taken again.
  - No result has any text of a conversation.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.long_work
options:
  step:
    description:
      - V(choose) finds the conversations and their parts, and changes nothing.
      - V(host) clears the backups, archives and incident folders on the host.
      - V(offsite) sends the record of erasures off the host, and clears the copies there.
      - V(repository) clears those copies from the workstation, with a login in O(offsite) that may remove them.
      - V(pulled) clears the folder O(path) on the workstation.
      - V(elsewhere) lists what has the conversations and is not ours to change.
    type: str
    choices: [choose, host, offsite, repository, pulled, elsewhere]
    required: true
  path:
    description:
      - The store, or the Hermes home that holds it. For V(pulled), a folder of pulled copies.
      - For V(repository), the home as its copies name it, which V(offsite) returns in RV(sent_as).
    type: str
    required: true
  sessions:
    description:
      - The ids of the conversations. After V(choose), the RV(sessions) that the step before has returned.
    type: list
    elements: str
    default: []
  confirm:
    description:
      - The names of the hosts on which V(choose) may succeed outside of check mode.
    type: list
    elements: str
    default: []
  host_name:
    description:
      - What the operator calls this host. By default, its own name.
    type: str
  erase_unknown:
    description:
      - Have V(choose) take an id that neither the store nor a backup has.
    type: bool
    default: false
  exclude:
    description:
      - Shell patterns for paths within the home that V(host) does not send off the host.
    type: list
    elements: str
    default: []
  watchdog_dir:
    description:
      - Where the watchdogs are installed, if that is not the usual place. Their exclusions count too.
    type: str
  only_adds:
    description:
      - Have V(offsite) leave the copies to the step V(repository).
    type: bool
    default: false
  key:
    description:
      - For V(repository), the store's path within its home, which V(offsite) returns in RV(sent_as).
    type: str
    default: state.db
  command:
    description:
      - The command that runs this again, for the messages that name it.
    type: str
"""

EXAMPLES = r"""
- name: See what erasing a conversation would take with it
  hermes_ops.statedb.statedb_erase:
    step: choose
    path: ~/.hermes
    sessions: [20260301_140512_9f2c1a]
  check_mode: true
"""

RETURN = r"""
sessions:
  description: The conversations with their parts. From V(host) on, also those of earlier erasures.
  returned: success
  type: list
  elements: str
left:
  description: What may still have the text, each with its C(path), the C(reason) and the C(step) to take.
  returned: success, except for V(choose)
  type: list
  elements: dict
sent_as:
  description: The C(home) and the C(key) by which the copies off the host know the store.
  returned: for V(offsite)
  type: dict
summary:
  description: The lines for the operator.
  returned: success
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import erasing, options


def main() -> None:
    module = AnsibleModule(
        {
            "step": {"type": "str", "choices": list(erasing.STEPS), "required": True},
            **{name: {"type": "list", "elements": "str", "default": []} for name in ("sessions", "confirm", "exclude")},
            **{name: {"type": "bool", "default": False} for name in ("erase_unknown", "only_adds")},
            **{name: {"type": "str"} for name in ("host_name", "watchdog_dir", "command")},
            "key": {"type": "str", "default": "state.db", "no_log": False},
            **options.STORE,
            **options.FOLDERS,
            **options.OFFSITE,
            **options.LONG_WORK,
        },
        required_if=[("step", "repository", ("offsite", "hermes_user"))],
        supports_check_mode=True,
    )
    options.answer(module, lambda parameters: erasing.take_step(parameters, dry_run=module.check_mode))


if __name__ == "__main__":
    main()
