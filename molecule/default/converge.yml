---
- name: Recover the fleet
  ansible.builtin.import_playbook: hermes_ops.statedb.recover
