---
# Undoes the last operation that installed a store, and keeps what was written since.
- name: Roll back
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: rollback
