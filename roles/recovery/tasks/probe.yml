---
- name: probe | Show each verdict, and the plan
  hermes_ops.statedb.statedb_report:
    of: plan
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
  register: _statedb_report

- name: probe | Keep the plan
  ansible.builtin.import_tasks: keep_plan.yml
