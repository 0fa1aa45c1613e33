---
- name: Prove that the snapshots can be restored
  tags: [statedb_drill]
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

    - name: Try the snapshots, and report
      ansible.builtin.import_tasks: try.yml
