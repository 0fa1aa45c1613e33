---
# It skips itself unless there is something to search for. A condition here would make a template of the words.
- name: list | Search each store and its points, and show what was found
  hermes_ops.statedb.statedb_find_info:
    path: "{{ _statedb_store.home }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    offsite: "{{ _statedb_offsite }}"
    words_in: statedb_find
    deleted: "{{ statedb_find_deleted }}"
    command: "{{ _statedb_checked.command }}"
    one_of_several: "{{ _statedb_stores | length > 1 }}"
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  loop: "{{ _statedb_stores }}"
  loop_control:
    loop_var: _statedb_store
  register: _statedb_searched
  # At -vvv Ansible would log the conversations.
  no_log: true

- name: list | Find every copy of each store, and compare ours with their checksums
  hermes_ops.statedb.statedb_catalog_info:
    path: "{{ _statedb_store.home }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    offsite: "{{ _statedb_offsite }}"
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  loop: "{{ _statedb_stores }}"
  loop_control:
    loop_var: _statedb_store
    label: "{{ _statedb_store.path | to_json(ensure_ascii=false) }}"
  when: _statedb_searched is skipped
  register: _statedb_listed

- name: list | Show the copies
  hermes_ops.statedb.statedb_report:
    of: catalogs
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
      listed: "{{ _statedb_listed }}"
      searched: "{{ _statedb_searched }}"
      pulled:
        to: "{{ statedb_pull_dir }}"
  register: _statedb_report

- name: list | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: list | Fail the host if its copies could not all be listed
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
