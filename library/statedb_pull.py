#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: statedb_pull
short_description: Copy a store's full snapshots to the workstation
version_added: 0.1.0
description:
  - Copies the snapshots that the workstation lacks, with their manifests. Each is checked against its checksum
    before it gets its name.
  - Copies the archives of old conversations too. O(keep) never removes those.
  - Files travel in pieces of 8 MiB, so memory does not grow with their size, also under C(become). A transfer that
    is cut off goes on where it ended.
  - It changes nothing on the host.
extends_documentation_fragment:
  - hermes_ops.statedb.statedb
  - hermes_ops.statedb.statedb.path
  - hermes_ops.statedb.statedb.hermes
  - hermes_ops.statedb.statedb.folders
options:
  dest:
    description:
      - The folder on the workstation. Give each store its own.
    type: str
    required: true
  subfolders:
    description:
      - Folders to put below O(dest), each in the one before. Use this for names that come from the host, since one
        that would lead elsewhere is refused.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  src:
    description:
      - The folder of the snapshots on the host. By default a folder in C(.statedb) beside the home.
    type: str
  keep:
    description:
      - The workstation keeps the snapshots of so many days that have a good one. It removes others only after it has
        pulled a good one.
    type: int
    default: 30
  piece_of:
    description:
      - Set by the module's half on the workstation. Leave it out.
    type: str
  piece_at:
    description:
      - Set by the module's half on the workstation. Leave it out.
    type: int
notes:
  - At C(-vvv) Ansible prints the pieces, which are compressed conversations. Use C(no_log).
"""

EXAMPLES = r"""
- name: Keep two months of snapshots off the host
  hermes_ops.statedb.statedb_pull:
    path: ~/.hermes
    dest: "backups/{{ inventory_hostname }}"
    keep: 60
  no_log: true
"""

RETURN = r"""
pulled:
  description: The new files on the workstation.
  returned: success
  type: list
  elements: str
removed:
  description: The files that retention removed there.
  returned: success
  type: list
  elements: str
summary:
  description: The result in one line.
  returned: success
  type: str
"""


from ansible.module_utils.basic import AnsibleModule
from ansible_collections.hermes_ops.statedb.plugins.module_utils.backups.snapshots import transfer
from ansible_collections.hermes_ops.statedb.plugins.module_utils.cli import options


def serve(parameters: options.Parameters) -> options.Outgoing:
    store = options.store(parameters, dest=parameters["src"])
    if parameters["piece_of"]:
        return {"piece": transfer.read_piece(store, parameters["piece_of"], parameters["piece_at"] or 0)}
    return {"offered": transfer.offer(store), "archives": transfer.offer_archives(store), "keep": parameters["keep"]}


def main() -> None:
    module = AnsibleModule(
        {
            **options.STORE,
            **options.FOLDERS,
            "dest": {"type": "str", "required": True},
            "subfolders": {"type": "list", "elements": "str", "default": []},
            "src": {"type": "str"},
            "keep": {"type": "int", "default": 30},
            "piece_of": {"type": "str"},
            "piece_at": {"type": "int"},
        },
        supports_check_mode=True,
    )
    options.answer(module, serve)


if __name__ == "__main__":
    main()
