---
- name: Send the homes off the host
  tags: [statedb_backup]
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

    - name: Send the homes, and report
      ansible.builtin.import_tasks: send.yml
