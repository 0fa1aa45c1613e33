---
- name: try | Restore the newest snapshots into scratch space, and try Hermes on them
  hermes_ops.statedb.statedb_drill:
    path: "{{ _statedb_store.home }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    offsite: "{{ _statedb_offsite if statedb_drill_offsite | bool else none }}"
    show_progress: true
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  loop: "{{ _statedb_stores }}"
  loop_control:
    loop_var: _statedb_store
    label: "{{ _statedb_store.path | to_json(ensure_ascii=false) }}"
  register: _statedb_tried

- name: try | Show the drills
  hermes_ops.statedb.statedb_report:
    of: drills
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
      tried: "{{ _statedb_tried }}"
  register: _statedb_report

- name: try | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: try | Fail the host if a snapshot did not pass
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
