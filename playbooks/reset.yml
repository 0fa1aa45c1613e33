---
# Installs an empty store: the last resort.
- name: Reset
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: reset
