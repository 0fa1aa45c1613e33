---
# Goes back to a copy, or merges one in.
- name: Restore
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: restore
