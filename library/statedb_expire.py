#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_expire
short_description: Remove the old copies of one host and user from a restic repository
version_added: 0.2.0
description:
  - Run it on the workstation, with a login that may delete. restic must be installed there.
  - Copies go by their age alone, counted back from the last complete one. So that one stays, however old it is. So does
    the last copy from before a store lost nine tenths of its messages.
  - It also removes the key of an old password that the host could not remove, once the host sends with the new one.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.offsite
options:
  offsite:
    required: true
  user:
    description: The Hermes user whose copies are meant.
    type: str
    required: true
  keep:
    description: How long copies are kept.
    type: str
    default: 30d
  as_user:
    description: Have root run restic as O(user). That is for a repository on the host's own second disk.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Remove the copies that are over a month old
  hermes_ops.statedb.statedb_expire:
    offsite: "{{ {'repository': vault_admin_url, 'password': vault_restic_password, 'host': 'agent-1'} | to_json }}"
    user: agent
  delegate_to: localhost
"""

RETURN = r"""
removed:
  description: How many of restic's snapshots were removed, or in check mode would be.
  returned: success
  type: int
summary:
  description: The lines for the operator.
  returned: success
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.offsite import maintenance
from ansible_collections.hermes_ops.statedb.plugins.module_utils.catalog.offsite.place import Place
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import accounts


def main() -> None:
    module = AnsibleModule(
        {
            **options.NEEDS_OFFSITE,
            "user": {"type": "str", "required": True},
            "keep": {"type": "str", "default": "30d"},
            "as_user": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )

    def work(parameters: options.Parameters) -> options.Outgoing:
        settings, user = options.offsite(parameters), parameters["user"]
        assert settings
        there = Place(settings, accounts.by_name(user) if parameters["as_user"] else accounts.current(), user)
        keep = quantities.retention(parameters["keep"], "statedb_offsite_keep")
        return maintenance.run(there, keep, dry_run=module.check_mode)

    options.answer(module, work)


if __name__ == "__main__":
    main()
