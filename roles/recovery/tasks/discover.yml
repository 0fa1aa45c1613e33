---
# A task that fails here is told of by the report, which also leaves statedb_results.
- name: discover | Find the stores, probe each in full, and choose its remedy
  hermes_ops.statedb.statedb_discover: &discovery
    examine: plan
    operation: "{{ _statedb_checked.operation }}"
    restore_from: "{{ _statedb_checked.restore_from }}"
    upload: "{{ statedb_restore_upload }}"
    sessions: "{{ _statedb_sessions }}"
    files: "{{ statedb_files or [] }}"
    health_ignore: "{{ statedb_health_ignore or [] }}"
    watchdog_dir: "{{ statedb_watchdog_dir }}"
    archive_after: "{{ statedb_archive_after }}"
    import_unsaved: "{{ statedb_import_unsaved }}"
    end_foreign_holders: "{{ statedb_end_foreign_holders }}"
    hermes_user: "{{ statedb_hermes_user }}"
    hermes_home: "{{ statedb_hermes_home }}"
    hermes_python: "{{ statedb_hermes_python }}"
    profiles: "{{ statedb_profiles or [] }}"
    services: "{{ statedb_services or [] }}"
    stop_command: "{{ statedb_stop_command }}"
    start_command: "{{ statedb_start_command }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    offsite: "{{ _statedb_offsite }}"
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
