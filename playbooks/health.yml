---
# Read-only: one line for each store.
- name: Check every Hermes store
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Check every Hermes store
      ansible.builtin.import_role:
        name: hermes_ops.statedb.statedb
        tasks_from: main
