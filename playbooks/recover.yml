---
# The one command for any trouble with a store. With --check it only shows what it would do, and lose.
- name: Recover
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: recover
