---
- name: plan | Find the place for each home, and choose its copy
  hermes_ops.statedb.statedb_rebuild: &plan
    step: plan
    hermes_user: "{{ statedb_hermes_user }}"
    hermes_home: "{{ statedb_hermes_home }}"
  register: _statedb_as_login
  when: _statedb_checked.msg is undefined

- name: plan | Do that again as root, if the login user is not enough
  hermes_ops.statedb.statedb_rebuild: *plan
  become: true
  vars:
    ansible_become_user: root
  register: _statedb_as_root
  when: _statedb_asks_for_root

- name: plan | Show what would come back, and from when
  hermes_ops.statedb.statedb_report:
    of: rebuild_plan
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
  register: _statedb_report

- name: plan | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: plan | Fail the host if nothing can be rebuilt
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
