---
- name: Probe the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: plan

- name: Plan
  ansible.builtin.debug:
    msg: "{{ __statedb_found.stores | map(attribute='plan_lines') | flatten or __statedb_no_store }}"

- name: Pick up the result of a run that was cut off
  vars:
    __statedb_reported: "{{ __statedb_unheard }}"
  when: __statedb_unheard | length > 0
  block:
    - name: An earlier run, whose report is not on this workstation
      ansible.builtin.debug:
        msg: "{{ __statedb_unheard | map(attribute='summary') | flatten }}"

    - name: Keep its report
      ansible.builtin.import_tasks: save_reports.yml
      when: not ansible_check_mode

- name: Require one store for the copies that are named
  ansible.builtin.fail:
    msg: >-
      statedb_extra_sources is set, but this host has several stores, and a copy belongs to one.
      Choose it with statedb_profiles and statedb_hermes_home. Nothing was changed.
  when: statedb_extra_sources is truthy and __statedb_to_recover | length > 0 and __statedb_found.stores | length > 1

- name: Note the refusals
  ansible.builtin.set_fact:
    __statedb_refusals: >-
      {{ __statedb_found.stores | selectattr('action', '==', 'refuse') | map(attribute='refusals') | flatten
         + __statedb_found.not_checked }}

- name: Note the hosts that need work
  ansible.builtin.group_by:
    key: statedb_needs_work
  changed_when: false
  when: __statedb_to_recover | length > 0
