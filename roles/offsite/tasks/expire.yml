---
- name: Remove old copies off the host
  when: statedb_offsite is truthy
  tags: [statedb_expire]
  vars:
    _statedb_defer_failures: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Remove the old copies, and report
      ansible.builtin.import_tasks: remove.yml
