---
# Proof that the newest snapshots can be restored. The live stores are not touched.
- name: Try the snapshots of every Hermes store
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Try the snapshots of every Hermes store
      ansible.builtin.import_role:
        name: hermes_ops.statedb.statedb
        tasks_from: drill
        rolespec_validate: false
