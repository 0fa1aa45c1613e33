---
# One store's trouble must not keep the others from being served, so a host fails only here, at the end.
- name: Fail for what was not done
  ansible.builtin.fail:
    msg: "{{ __statedb_missed | join(' ') }}"
  vars:
    __statedb_missed: "{{ __statedb_results | selectattr('msg', 'defined') | map(attribute='msg') + __statedb_found.not_checked }}"
  when: __statedb_missed | length > 0
