---
- name: Put Hermes on the old host, and its units on the new one
  ansible.builtin.import_playbook: ../shared/prepare.yml

- name: Grow the store to 100 MB, and break the new host's gateway
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps:
      old-host: [note_the_gateways_runs, furnish]
      new-host: [note_the_gateways_runs, enable_the_units, break_the_gateway]

- name: Protect the old host
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs
  vars:
    statedb_hosts: old-host

- name: Give it a backup
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps: {old-host: [back_up]}
