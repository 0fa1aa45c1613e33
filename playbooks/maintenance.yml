---
# Compacts stores, prunes incident folders, and removes old copies off the host.
# With statedb_archive_after, it first moves old conversations into an archive.
- name: Archive and compact
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: compact

- name: Remove old copies off the host
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Remove old copies off the host
      ansible.builtin.import_role:
        name: hermes_ops.statedb.offsite
        tasks_from: expire
        rolespec_validate: false
