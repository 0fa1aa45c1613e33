---
# Erases the conversations in statedb_sessions for good: from the store, and from every copy of ours.
- name: Find the hosts
  ansible.builtin.import_playbook: _hosts.yml

- name: Find the conversations, and ask for the confirmation
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  vars:
    statedb_operation: erase
  tasks:
    - name: Find the conversations
      ansible.builtin.import_role:
        name: hermes_ops.statedb.recovery
        tasks_from: choose_erased
        rolespec_validate: false

- name: Put a store without them in place
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: erase

- name: Erase them from the copies
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  vars:
    statedb_operation: erase
  tasks:
    - name: Erase them from the copies
      ansible.builtin.import_role:
        name: hermes_ops.statedb.recovery
        tasks_from: clear_copies
        rolespec_validate: false
