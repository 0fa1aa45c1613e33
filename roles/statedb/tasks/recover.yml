---
- name: Recover each store in turn
  ansible.builtin.include_tasks: recover_store.yml
  loop: "{{ __statedb_to_recover }}"
  loop_control:
    loop_var: __statedb_store
    label: "{{ __statedb_store.path }}"
