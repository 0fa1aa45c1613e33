---
# This changes nothing on the host.
- name: Probe the home, and plan its upgrade
  tags: [statedb_upgrade, statedb_plan]
  vars:
    _statedb_defer_failures: true
    _statedb_homes: "{{ _statedb_found.homes | default([]) }}"
  block:
    - name: plan | Check the variables
      hermes_ops.statedb.statedb_preflight:
        role: upgrade
      register: _statedb_checked

    - name: Find the home
      ansible.builtin.import_tasks: discover.yml

    - name: plan | Probe each database of the home in full, and find what would be stopped
      hermes_ops.statedb.statedb_upgrade: &preview
        path: "{{ _statedb_homes[0].home }}"
        hermes_user: "{{ _statedb_homes[0].user }}"
        hermes_python: "{{ statedb_hermes_python }}"
        upgrade_command: "{{ _statedb_checked.upgrade_command }}"
        downgrade_command: "{{ _statedb_checked.downgrade_command }}"
        upgrade_timeout: "{{ statedb_upgrade_timeout }}"
        go_back: "{{ _statedb_checked.goes_back }}"
        upgrade_again: "{{ statedb_upgrade_again }}"
        services: "{{ statedb_services or [] }}"
        stop_command: "{{ statedb_stop_command }}"
        start_command: "{{ statedb_start_command }}"
        end_foreign_holders: "{{ statedb_end_foreign_holders }}"
        health_ignore: "{{ statedb_health_ignore or [] }}"
        watchdog_dir: "{{ statedb_watchdog_dir }}"
        snapshot_dir: "{{ statedb_snapshot_dir }}"
        work_dir: "{{ statedb_work_dir }}"
        command: "{{ _statedb_checked.again }}"
        show_progress: true
      check_mode: true
      changed_when: false
      become: "{{ _statedb_become }}"
      vars:
        ansible_become_user: "{{ _statedb_become_user }}"
      register: _statedb_preview
      when: _statedb_homes | length == 1

    - name: plan | Do that again as root, if only root can stop Hermes
      hermes_ops.statedb.statedb_upgrade: *preview
      check_mode: true
      changed_when: false
      become: true
      vars:
        ansible_become_user: root
      register: _statedb_preview_as_root
      when: _statedb_preview.code | default(none) == 'needs_root' and _statedb_may_use_root

    - name: plan | Show the plan
      hermes_ops.statedb.statedb_report:
        of: upgrade_plan
        checked: "{{ _statedb_checked }}"
        results:
          as_login: "{{ _statedb_as_login }}"
          as_root: "{{ _statedb_as_root }}"
          preview: "{{ _statedb_preview }}"
          preview_as_root: "{{ _statedb_preview_as_root }}"
      register: _statedb_report

    - name: Keep the plan
      ansible.builtin.import_role:
        name: hermes_ops.statedb.recovery
        tasks_from: keep_plan
        rolespec_validate: false
      vars:
        _statedb_works_as_root: "{{ _statedb_preview_as_root is not skipped }}"
