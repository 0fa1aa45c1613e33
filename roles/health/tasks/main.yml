---
- name: Check the stores
  tags: [statedb_health]
  vars:
    _statedb_defer_failures: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Discover and probe the stores
      ansible.builtin.import_tasks: discover.yml

    - name: Judge the host
      ansible.builtin.import_tasks: judge.yml

    - name: Report
      ansible.builtin.import_tasks: report.yml
