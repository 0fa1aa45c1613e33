---
# The last resort: an empty store. It needs the host's name in statedb_confirm.
- name: Reset
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: reset
