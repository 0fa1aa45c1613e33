---
- name: Recover the hosts
  ansible.builtin.import_playbook: hermes_ops.statedb.recover
