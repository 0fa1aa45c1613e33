---
- name: List the copies of the stores
  tags: [statedb_catalog]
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
      vars:
        _statedb_looks_off_the_host: true

    - name: List the copies, and report
      ansible.builtin.import_tasks: list.yml
