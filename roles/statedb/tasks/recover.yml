---
- name: Work on the stores
  # What a failure means for the fleet is decided below, once it has been reported.
  ignore_unreachable: true
  module_defaults:
    hermes_ops.statedb.statedb_incident:
      hermes_home: "{{ statedb_hermes_home }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      operation: "{{ __statedb_operation }}"
      restore_from: "{{ __statedb_restore_from }}"
      upload: "{{ statedb_restore_upload }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      confirm: "{{ statedb_confirm or [] }}"
      host_name: "{{ inventory_hostname }}"
      accept_loss: "{{ statedb_accept_loss }}"
      extra_sources: "{{ statedb_extra_sources or [] }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      command: "{{ __statedb_command }}"
  block:
    - name: Capture the store, then build and verify a new one while Hermes runs
      hermes_ops.statedb.statedb_incident:
        path: "{{ item.home }}"
        hermes_user: "{{ item.user }}"
        hermes_python: "{{ item.hermes_python }}"
      become: "{{ true if __statedb_needed_root else omit }}"
      become_user: "{{ 'root' if __statedb_needed_root else omit }}"
      loop: "{{ __statedb_to_recover }}"
      loop_control:
        label: "{{ item.path }}"
      register: __statedb_prepared
      failed_when: false

    - name: Stop, catch up, swap, start and verify
      hermes_ops.statedb.statedb_incident:
        path: "{{ __statedb_ready[0].path }}"
        hermes_user: "{{ __statedb_ready[0].hermes_user }}"
        hermes_python: "{{ __statedb_ready[0].hermes_python }}"
        incident: "{{ __statedb_ready[0].incident }}"
        along_with: "{{ __statedb_ready[1:] }}"
      when: __statedb_ready | length > 0
      become: "{{ true if __statedb_needed_root else omit }}"
      become_user: "{{ 'root' if __statedb_needed_root else omit }}"
      register: __statedb_installed
      failed_when: false

- name: Summary
  ansible.builtin.debug:
    msg: "{{ __statedb_summary }}"

- name: Keep the reports
  ansible.builtin.import_tasks: save_reports.yml

- name: Note the refusals, and go on with the fleet
  ansible.builtin.set_fact:
    __statedb_refusals: "{{ __statedb_refusals + __statedb_outcomes | selectattr('outcome', '==', 'refused') | map(attribute='msg') }}"

- name: Halt the fleet after a failure
  ansible.builtin.fail:
    msg: "{{ __statedb_failures | join(' ') }} No further host is touched until you run this again."
  vars:
    __statedb_failures: "{{ __statedb_outcomes | rejectattr('outcome', 'in', ['healthy', 'ready', 'recovered', 'refused']) | map(attribute='msg') }}"
  when: __statedb_failures | length > 0
