---
# Go back to a snapshot, a date or a copy on the workstation. With statedb_merge=true, add its rows instead.
- name: Restore
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: restore
