---
- name: Work on the stores that need it
  when: _statedb_plan.work | length > 0
  tags: [statedb_recovery]
  module_defaults:
    hermes_ops.statedb.statedb_incident:
      operation: "{{ _statedb_settings.operation }}"
      restore_from: "{{ _statedb_settings.restore_from }}"
      upload: "{{ statedb_restore_upload }}"
      sessions: "{{ _statedb_sessions }}"
      archive_after: "{{ statedb_archive_after }}"
      import_unsaved: "{{ statedb_import_unsaved }}"
      accept_loss: "{{ statedb_accept_loss }}"
      confirm: "{{ [inventory_hostname] if _statedb_is_chosen else statedb_confirm or [] }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      hermes_home: "{{ statedb_hermes_home }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      host_name: "{{ inventory_hostname }}"
      command: "{{ _statedb_settings.again }}"
  block:
    - name: Begin
      ansible.builtin.import_tasks: begin.yml

    # Your own tasks stay outside of the blocks that say who does the work.
    - name: Work while Hermes still runs
      become: "{{ _statedb_plan.become }}"
      vars:
        ansible_become_user: "{{ _statedb_plan.user }}"
        _statedb_defer_failures: true
      ignore_unreachable: true
      block:
        - name: Check the handles
          ansible.builtin.import_tasks: handles.yml

        - name: Capture and prepare
          ansible.builtin.import_tasks: prepare.yml

    - name: Install the new stores
      when: _statedb_installs
      block:
        - name: Run your tasks before the stop
          ansible.builtin.import_tasks: pre_stop.yml

        # From the stop to the verification, the host works by itself, so that a lost connection cannot strand it.
        # stop.yml sets that off. The tasks after it only read the journal, and fail at the step that has failed.
        - name: Cut over
          become: "{{ _statedb_plan.become }}"
          vars:
            ansible_become_user: "{{ _statedb_plan.user }}"
          block:
            - name: Stop
              ansible.builtin.import_tasks: stop.yml

            - name: Catch up
              ansible.builtin.import_tasks: catch_up.yml

            - name: Swap
              ansible.builtin.import_tasks: swap.yml

            - name: Start
              ansible.builtin.import_tasks: start.yml
      rescue:
        # After a later failure the host itself starts Hermes again, and verify.yml hears how that went.
        - name: Withdraw the new stores, if nothing was stopped
          ansible.builtin.import_tasks: withdraw.yml
          become: "{{ _statedb_plan.become }}"
          vars:
            ansible_become_user: "{{ _statedb_plan.user }}"
            _statedb_defer_failures: true
          ignore_unreachable: true

    - name: Verify
      ansible.builtin.import_tasks: verify.yml
      become: "{{ _statedb_plan.become }}"
      vars:
        ansible_become_user: "{{ _statedb_plan.user }}"
      when: _statedb_has_begun

    - name: Report
      ansible.builtin.import_tasks: report.yml

    - name: Run your tasks after the start
      ansible.builtin.import_tasks: post_start.yml

    - name: Halt after a failure
      ansible.builtin.import_tasks: halt.yml
