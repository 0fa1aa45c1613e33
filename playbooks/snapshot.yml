---
# One checked snapshot of each store, while Hermes runs. With statedb_pull_dir, also a copy on the workstation.
- name: Snapshot every Hermes store
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Snapshot every Hermes store
      ansible.builtin.import_role:
        name: hermes_ops.statedb.statedb
        tasks_from: snapshot
        rolespec_validate: false
