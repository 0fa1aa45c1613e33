---
- name: Probe the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: "{{ statedb_depth }}"

- name: Health
  ansible.builtin.debug:
    msg: "{{ __statedb_found.stores | map(attribute='summary') + __statedb_found.not_checked or __statedb_no_store }}"
