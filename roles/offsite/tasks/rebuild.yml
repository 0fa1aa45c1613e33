---
- name: Rebuild the homes of a lost host
  tags: [statedb_rebuild]
  vars:
    _statedb_defer_failures: true
    _statedb_is_a_rebuild: true
  module_defaults:
    hermes_ops.statedb.statedb_rebuild:
      offsite: "{{ _statedb_offsite }}"
      rebuild_from: "{{ statedb_rebuild_from }}"
      restore_from: "{{ _statedb_checked.restore_from }}"
      confirm: "{{ statedb_confirm or [] }}"
      hermes_python: "{{ statedb_hermes_python }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      show_progress: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Install restic
      ansible.builtin.import_role:
        name: hermes_ops.statedb.common
        tasks_from: restic
        rolespec_validate: false

    - name: Plan
      ansible.builtin.import_tasks: plan.yml

    - name: Ask the lost host
      ansible.builtin.import_tasks: ask_the_lost_host.yml

    - name: Fetch, install and start
      ansible.builtin.import_tasks: bring_back.yml
      when: not ansible_check_mode
