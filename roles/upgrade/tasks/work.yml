---
- name: Upgrade Hermes
  # The plan has said all that check mode can.
  when: _statedb_plan.work | length > 0 and not ansible_check_mode
  tags: [statedb_upgrade]
  vars:
    # For the hooks, which this role shares with the role recovery. They run only where there is a service to stop.
    _statedb_stops_hermes: "{{ _statedb_upgrades | length > 0 and _statedb_pinned.services | length > 0 }}"
  module_defaults:
    hermes_ops.statedb.statedb_upgrade:
      path: "{{ _statedb_plan.work[0].named_path }}"
      hermes_user: "{{ _statedb_plan.work[0].user }}"
      # Not the one that was found: the upgrade may bring another.
      hermes_python: "{{ statedb_hermes_python }}"
      upgrade_command: "{{ _statedb_settings.upgrade_command }}"
      downgrade_command: "{{ _statedb_settings.downgrade_command }}"
      upgrade_timeout: "{{ statedb_upgrade_timeout }}"
      go_back: "{{ _statedb_settings.goes_back }}"
      upgrade_again: "{{ statedb_upgrade_again }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      health_ignore: "{{ statedb_health_ignore or [] }}"
      watchdog_dir: "{{ statedb_watchdog_dir }}"
      snapshot_dir: "{{ statedb_snapshot_dir }}"
      work_dir: "{{ statedb_work_dir }}"
      command: "{{ _statedb_settings.again }}"
  block:
    - name: Begin
      ansible.builtin.import_tasks: begin.yml

    # If an earlier upgrade was killed, this keeps its point, and the steps below finish it.
    - name: work | Pin a point of the whole home, while Hermes still runs
      hermes_ops.statedb.statedb_upgrade:
        show_progress: true
      register: _statedb_pinned
      become: "{{ _statedb_plan.become }}"
      vars:
        ansible_become_user: "{{ _statedb_plan.user }}"
        _statedb_defer_failures: true
      ignore_unreachable: true

    - name: Change the release
      when: _statedb_upgrades | length > 0
      block:
        - name: Run your tasks before the stop
          ansible.builtin.import_role:
            name: hermes_ops.statedb.recovery
            tasks_from: pre_stop
            rolespec_validate: false

        - name: Set off the work on the host, and follow it
          ansible.builtin.import_tasks: steps.yml
          become: "{{ _statedb_plan.become }}"
          vars:
            ansible_become_user: "{{ _statedb_plan.user }}"
      rescue:
        - name: work | Call the upgrade off, if statedb_pre_stop_tasks failed
          hermes_ops.statedb.statedb_upgrade:
            incident: "{{ _statedb_pinned.incident }}"
            withdraw: statedb_pre_stop_tasks failed, so nothing was stopped. Correct that, then run this again.
          register: _statedb_withdrawn
          become: "{{ _statedb_plan.become }}"
          vars:
            ansible_become_user: "{{ _statedb_plan.user }}"
            _statedb_defer_failures: true
          ignore_unreachable: true
          when: _statedb_launched | length == 0

    - name: Report
      ansible.builtin.import_tasks: report.yml

    - name: Run your tasks after the start
      ansible.builtin.import_role:
        name: hermes_ops.statedb.recovery
        tasks_from: post_start
        rolespec_validate: false

    - name: Halt after a failure
      ansible.builtin.import_tasks: halt.yml
