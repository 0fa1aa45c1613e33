---
# Root is asked for only where the login user cannot do the work.
- name: Discover Hermes
  module_defaults:
    hermes_ops.statedb.statedb_discover:
      hermes_user: "{{ statedb_hermes_user }}"
      hermes_home: "{{ statedb_hermes_home }}"
      hermes_python: "{{ statedb_hermes_python }}"
      profiles: "{{ statedb_profiles or [] }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      operation: "{{ __statedb_operation }}"
      restore_from: "{{ __statedb_restore_from }}"
      upload: "{{ statedb_restore_upload }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      examine: "{{ __statedb_examine }}"
  block:
    - name: Find the stores
      hermes_ops.statedb.statedb_discover:
      register: __statedb_as_login

    - name: Find the stores as root
      hermes_ops.statedb.statedb_discover:
      become: true
      become_user: root
      when: __statedb_as_login.needs_root
      register: __statedb_as_root
      # Without sudo, what the login user found still stands.
      ignore_errors: true
      ignore_unreachable: true

- name: Require Hermes on the host
  ansible.builtin.fail:
    msg: "{{ __statedb_found.problem }}"
  when: __statedb_found.problem is not none and not __statedb_may_be_gone | default(false)
