---
- name: Fail for the stores that were not recovered
  ansible.builtin.fail:
    msg: "{{ __statedb_refusals | join(' ') }}"
  when: __statedb_refusals | length > 0
