---
# A task that fails here is told of by the report, which also leaves statedb_results.
# So is a host that is unreachable: Ansible would drop it, and with the last one the table.
- name: discover | Find the stores, and probe each one
  hermes_ops.statedb.statedb_health: &discovery
    depth: "{{ statedb_depth }}"
    watchdog_dir: "{{ statedb_watchdog_dir }}"
    acknowledge: "{{ statedb_acknowledge or [] }}"
    health_ignore: "{{ statedb_health_ignore or [] }}"
    hermes_user: "{{ statedb_hermes_user }}"
    hermes_home: "{{ statedb_hermes_home }}"
    hermes_python: "{{ statedb_hermes_python }}"
    profiles: "{{ statedb_profiles or [] }}"
    services: "{{ statedb_services or [] }}"
    stop_command: "{{ statedb_stop_command }}"
    start_command: "{{ statedb_start_command }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    show_progress: true
  register: _statedb_as_login
  ignore_unreachable: true
  when: _statedb_checked.msg is undefined

- name: discover | Do that again as root, if the login user is not enough
  hermes_ops.statedb.statedb_health: *discovery
  become: true
  vars:
    ansible_become_user: root
  register: _statedb_as_root
  ignore_unreachable: true
  when: _statedb_asks_for_root
