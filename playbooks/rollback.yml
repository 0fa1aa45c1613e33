---
# Undo the last recovery or other operation, and keep what was written since.
- name: Roll back
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: rollback
