#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_find_info
short_description: Find conversations in a store and in all its points
version_added: 0.3.0
description:
  - Finds the conversations that have some words, or those that are in a backup and no longer in the store.
  - It prints their titles and an excerpt on the screen, and returns neither. Nothing is changed.
  - Give the task C(no_log), or Ansible logs the host's answer at C(-vvv).
  - It is skipped if there is nothing to search for. It fails if a part of the store or of its backups cannot be read.
options:
  words:
    description: A conversation must have all of these. They are text, and their case does not matter.
    type: list
    elements: str
    default: []
  words_in:
    description: The name of a variable that has the words. Its value is never taken for a template.
    type: str
  deleted:
    description: Finds only conversations that are no longer in the store.
    type: bool
    default: false
  command:
    description: How a printed command begins, up to the name of the playbook.
    type: str
    default: ansible-playbook
  one_of_several:
    description: Whether a printed command must name the store's home and profile, because the host has other stores.
    type: bool
    default: false
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.folders
"""

EXAMPLES = r"""
- name: List the deleted conversations
  hermes_ops.statedb.statedb_find_info:
    path: ~/.hermes
    deleted: true
  register: found
  no_log: true
"""

RETURN = r"""
conversations:
  description:
    - What the store has lost comes first. Each has its C(id), its number of C(messages), and C(started_at) and
      C(last_message_at) in Unix seconds.
    - C(in_store) and C(words_in_store) are null if that is not known.
    - C(last_point) has the C(name) of the point to restore it from, and C(restore) is the command for that.
  returned: if the store was found
  type: list
  elements: dict
not_checked:
  description: What could not be read.
  returned: if the store was found
  type: list
  elements: str
not_searched:
  description: Where else a conversation may be.
  returned: if the store was found
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.search import find
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.hermes import homes
from ansible_collections.hermes_ops.statedb.plugins.module_utils.next_step import Step
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access
from ansible_collections.hermes_ops.statedb.plugins.module_utils.wording import ForPlaybooks, Options

OPTIONS: options.Options = {
    "words": {"type": "list", "elements": "str", "default": []},
    "words_in": {"type": "str"},
    "deleted": {"type": "bool", "default": False},
    "command": {"type": "str", "default": "ansible-playbook"},
    "one_of_several": {"type": "bool", "default": False},
}


class Unlogged(AnsibleModule):  # type: ignore[misc]
    def log(self, *_: object, **__: object) -> None:
        """Ansible would log the words on the host. As a no_log option, they would be cut out of the result."""


def work(parameters: options.Parameters) -> options.Outgoing:
    store = options.store(parameters, offsite_access.with_held_keys)
    home, profile = homes.split_profile(store.folder)
    alone: Options = {"hermes_home": home, "profiles": [profile]} if parameters["one_of_several"] else {}

    def as_command(step: Step) -> str:
        return f"{parameters['command']} {ForPlaybooks().arguments({**alone, **step['options']})}"

    result = find.find(store, parameters["words"], deleted=parameters["deleted"], as_command=as_command)
    if not result["not_checked"]:
        return result
    message = f"The search of {store.path} is not complete. Not checked: {'; '.join(result['not_checked'])}"
    return {**result, "failed": True, "msg": message, "code": "record_unreadable"}


def main() -> None:
    options.answer(
        Unlogged({**options.STORE, **options.FOLDERS, **options.OFFSITE, **OPTIONS}, supports_check_mode=True), work
    )


if __name__ == "__main__":
    main()
