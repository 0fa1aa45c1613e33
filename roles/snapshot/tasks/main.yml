---
- name: Snapshot the stores
  tags: [statedb_snapshot]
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

    - name: Work as the user who found the stores
      become: "{{ _statedb_become }}"
      vars:
        ansible_become_user: "{{ _statedb_become_user }}"
      block:
        - name: Take snapshots
          ansible.builtin.import_tasks: take.yml

        - name: Pull snapshots
          ansible.builtin.import_tasks: pull.yml

    - name: Report
      ansible.builtin.import_tasks: report.yml
