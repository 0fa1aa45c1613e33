---
- name: Roll out the watchdogs
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs
