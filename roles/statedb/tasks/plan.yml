---
- name: Probe the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: plan

- name: Plan
  ansible.builtin.debug:
    msg: "{{ __statedb_found.stores | map(attribute='plan_lines') | flatten or __statedb_no_store }}"

- name: Note the refusals
  ansible.builtin.set_fact:
    __statedb_refusals: "{{ __statedb_found.stores | selectattr('action', '==', 'refuse') | map(attribute='refusals') | flatten }}"

- name: Note the hosts that need work
  ansible.builtin.group_by:
    key: statedb_needs_work
  changed_when: false
  when: __statedb_to_recover | length > 0
