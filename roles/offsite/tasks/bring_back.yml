---
# A home whose step has failed takes no further step. The report says why, and fails the host.
- name: bring_back | Work as the user who made the plan
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  block:
    - name: bring_back | Fetch each home, build its stores, and try Hermes on them
      hermes_ops.statedb.statedb_rebuild:
        step: fetch
        hermes_home: "{{ _statedb_home.home }}"
        hermes_user: "{{ _statedb_home.user }}"
        copy_id: "{{ _statedb_home.copy_id }}"
      loop: "{{ _statedb_found.homes }}"
      loop_control:
        loop_var: _statedb_home
        label: "{{ _statedb_home.home | to_json(ensure_ascii=false) }}"
      register: _statedb_fetched

    - name: bring_back | Move each home into place, and set aside what is in the way
      hermes_ops.statedb.statedb_rebuild:
        step: install
        hermes_home: "{{ _statedb_home.home }}"
        hermes_user: "{{ _statedb_home.user }}"
        copy_id: "{{ _statedb_home.copy_id }}"
      loop: "{{ _statedb_fetched.results | default([]) | selectattr('msg', 'undefined') | map(attribute='_statedb_home') }}"
      loop_control:
        loop_var: _statedb_home
        label: "{{ _statedb_home.home | to_json(ensure_ascii=false) }}"
      register: _statedb_installed

    - name: bring_back | Start the services, and check that Hermes serves
      hermes_ops.statedb.statedb_rebuild:
        step: start
        hermes_home: "{{ _statedb_home.home }}"
        hermes_user: "{{ _statedb_home.user }}"
        copy_id: "{{ _statedb_home.copy_id }}"
      loop: "{{ _statedb_installed.results | default([]) | selectattr('msg', 'undefined') | map(attribute='_statedb_home') }}"
      loop_control:
        loop_var: _statedb_home
        label: "{{ _statedb_home.home | to_json(ensure_ascii=false) }}"
      register: _statedb_started

- name: bring_back | Show what came back
  hermes_ops.statedb.statedb_report:
    of: rebuilds
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
      fetched: "{{ _statedb_fetched }}"
      installed: "{{ _statedb_installed }}"
      started: "{{ _statedb_started }}"
  register: _statedb_report

- name: bring_back | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: bring_back | Fail the host if a step failed
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
