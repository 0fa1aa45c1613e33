---
# This asks nothing of Hermes' interpreter, which an upgrade that failed may have wrecked.
- name: discover | Find the home
  hermes_ops.statedb.statedb_discover: &discovery
    hermes_user: "{{ statedb_hermes_user }}"
    hermes_home: "{{ statedb_hermes_home }}"
    services: "{{ statedb_services or [] }}"
    stop_command: "{{ statedb_stop_command }}"
    start_command: "{{ statedb_start_command }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    show_progress: true
  register: _statedb_as_login
  when: _statedb_checked.msg is undefined

- name: discover | Do that again as root, if the login user is not enough
  hermes_ops.statedb.statedb_discover: *discovery
  become: true
  vars:
    ansible_become_user: root
  register: _statedb_as_root
  when: _statedb_asks_for_root
