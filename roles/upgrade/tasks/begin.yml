---
- name: begin | Read the variables for the work
  hermes_ops.statedb.statedb_preflight:
    role: upgrade
  register: _statedb_settings

# A failure jumps over tasks, whose results must not be those of an earlier operation in the same run.
- name: begin | Start with no results
  ansible.builtin.set_fact:
    _statedb_launched: {}
    _statedb_withdrawn: {}
    _statedb_collected: {}
    _statedb_hook_failed: false

- name: begin | Note that this host has had its turn
  ansible.builtin.group_by:
    key: statedb_upgrade_begun
  changed_when: false
