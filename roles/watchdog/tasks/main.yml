---
- name: Roll out the watchdogs
  tags: [statedb_watchdog]
  vars:
    _statedb_defer_failures: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Discover the stores
      ansible.builtin.import_role:
        name: hermes_ops.statedb.common
        tasks_from: discover
        rolespec_validate: false

    - name: Install restic
      ansible.builtin.import_role:
        name: hermes_ops.statedb.common
        tasks_from: restic
        rolespec_validate: false

    - name: Deploy the watchdogs
      ansible.builtin.import_tasks: deploy.yml

    - name: Report
      ansible.builtin.import_tasks: report.yml
