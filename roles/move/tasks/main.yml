---
- name: Move the Hermes home
  tags: [statedb_move]
  # A host that cannot be reached stays in the play, so that the other one is still put right.
  ignore_unreachable: true # noqa: ignore-errors
  vars:
    _statedb_defer_failures: true
    # Otherwise Ansible writes each call, with the piece of the home that is in it, to a file on the workstation.
    ansible_pipelining: true
    ansible_ssh_pipelining: true
  module_defaults:
    hermes_ops.statedb.statedb_move:
      move_from: "{{ statedb_move_from }}"
      move_to: "{{ statedb_move_to }}"
      hermes_home: "{{ _statedb_move_found.standing.home | default(statedb_hermes_home) }}"
      hermes_user: "{{ _statedb_move_found.standing.user | default(statedb_hermes_user) }}"
      hermes_python: "{{ statedb_hermes_python }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      watchdog_dir: "{{ statedb_watchdog_dir }}"
      show_progress: true
  block:
    - name: Plan
      ansible.builtin.import_tasks: plan.yml

    - name: Move it, or let the old host serve again
      when: not ansible_check_mode
      block:
        - name: Copy while Hermes serves
          ansible.builtin.import_tasks: copy.yml
          when: not _statedb_was_handed_over

        - name: Stop Hermes on the old host, and start it on the new one
          ansible.builtin.import_tasks: switch.yml

        - name: After a failure, go back
          ansible.builtin.import_tasks: go_back.yml

        - name: Finish, and report
          ansible.builtin.import_tasks: finish.yml
