#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_backup
short_description: Send an encrypted copy of a whole Hermes home off the host
version_added: 0.2.0
description:
  - Takes an increment of each profile, and has restic store the whole home. It makes the repository if that is new.
    restic must be installed.
  - No live database file is sent. Stores and Hermes' other databases go as a checked snapshot and its increments, and
    any other SQLite database as a consistent, checked copy.
  - If something cannot be sent, the rest is sent, and the module then fails.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
  - hermes_ops.statedb.statedb.offsite
  - hermes_ops.statedb.statedb.long_work
options:
  offsite:
    required: true
  keep:
    description: If the host may delete, copies older than this are removed, at most once a day. By default, none are.
    type: str
    version_added: 0.3.0
  profiles:
    description: The profiles that get increments; by default, all. The stores of others are sent as plain databases.
    type: list
    elements: str
    default: []
  exclude:
    description: Shell patterns for paths within the home that are not sent.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Send the home off the host
  hermes_ops.statedb.statedb_backup:
    path: ~/.hermes
    offsite: "{{ {'repository': '/mnt/backup', 'password': vault_restic_password} | to_json }}"
"""

RETURN = r"""
repository:
  description: The repository of this user and host, without its login's password.
  returned: once the copy was sent
  type: str
snapshot:
  description: The id of restic's snapshot of the databases.
  returned: once the copy was sent
  type: str
stores:
  description: For each store's path within the home, the time of the rows that were sent, in Unix seconds.
  returned: once the copy was sent
  type: dict
problems:
  description: What is missing from the copy.
  returned: once the copy was sent
  type: list
  elements: str
summary:
  description: The lines for the operator.
  returned: success
  type: list
  elements: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils import quantities, setting
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import backup, options
from ansible_collections.hermes_ops.statedb.plugins.module_utils.watchdog import offsite_access


def main() -> None:
    module = AnsibleModule(
        {
            **options.STORE,
            **options.FOLDERS,
            **options.LONG_WORK,
            **options.NEEDS_OFFSITE,
            "keep": {"type": "str"},
            **{name: {"type": "list", "elements": "str", "default": []} for name in ("profiles", "exclude")},
        },
        supports_check_mode=True,
    )

    def work(parameters: options.Parameters) -> options.Outgoing:
        store, excluded = options.store(parameters, offsite_access.with_held_keys), setting.names(parameters["exclude"])
        watched = setting.names(parameters["profiles"])
        keep = quantities.retention(parameters["keep"], "statedb_offsite_keep") if parameters["keep"] else None
        return backup.now(store, excluded, watched, keep, dry_run=module.check_mode)

    options.answer(module, work)


if __name__ == "__main__":
    main()
