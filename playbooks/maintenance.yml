---
# The quarterly job: compact each store that gains enough by it, and prune old incident folders.
- name: Compact
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: compact
