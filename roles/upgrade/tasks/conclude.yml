---
- name: conclude | Fail the host if it was refused
  ansible.builtin.fail:
    msg: "{{ _statedb_refusal | default('This host was not probed. Run the entry point plan before conclude.') }}"
  when: _statedb_refusal is undefined or _statedb_refusal is not none
  tags: [statedb_upgrade]
