---
# One checked snapshot of each store, while Hermes runs.
- name: Snapshot every Hermes store
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Snapshot every Hermes store
      ansible.builtin.import_role:
        name: hermes_ops.statedb.statedb
        tasks_from: snapshot
