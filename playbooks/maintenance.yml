---
# Compacts stores, and prunes incident folders.
- name: Compact
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: compact
