---
# This changes nothing on the host.
- name: Probe the stores, and plan
  tags: [statedb_recovery, statedb_plan]
  vars:
    _statedb_defer_failures: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Discover the stores
      ansible.builtin.import_tasks: discover.yml

    - name: Show what the probe found
      ansible.builtin.import_tasks: probe.yml
