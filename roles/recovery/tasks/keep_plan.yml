---
- name: keep_plan | Keep the plan, and leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"
    # Our other roles register the same names, and a hook may run them. So the work has its own copy.
    _statedb_plan:
      stores: "{{ _statedb_report.stores }}"
      work: "{{ _statedb_report.work }}"
      become: "{{ _statedb_works_as_root | default(false) or _statedb_become }}"
      user: "{{ 'root' if _statedb_works_as_root | default(false) else _statedb_become_user }}"
    _statedb_refusal: "{{ _statedb_report.refusal }}"

- name: keep_plan | Fail the host if it could not be probed
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none

- name: keep_plan | Put the hosts that need work into a group
  ansible.builtin.group_by:
    key: statedb_needs_work
  changed_when: false
  when: _statedb_plan.work | length > 0
