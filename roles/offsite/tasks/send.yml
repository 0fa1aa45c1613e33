---
- name: send | Take an increment of each store, and send each home
  hermes_ops.statedb.statedb_backup:
    path: "{{ _statedb_home.home }}"
    hermes_user: "{{ _statedb_home.user }}"
    hermes_python: "{{ statedb_hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    offsite: "{{ _statedb_offsite }}"
    profiles: "{{ statedb_profiles or [] }}"
    exclude: "{{ statedb_offsite_exclude or [] }}"
    keep: "{{ statedb_offsite_keep }}"
    show_progress: true
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  loop: "{{ _statedb_found.homes | default([]) }}"
  loop_control:
    loop_var: _statedb_home
    label: "{{ _statedb_home.home | to_json(ensure_ascii=false) }}"
  register: _statedb_sent

- name: send | Show what was sent
  hermes_ops.statedb.statedb_report:
    of: backups
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
      sent: "{{ _statedb_sent }}"
  register: _statedb_report

- name: send | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: send | Fail the host if anything is missing from a copy
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
