---
- name: Make the repositories
  hosts: hermes
  gather_facts: false
  tasks:
    - name: Make each with a key that is quick to open
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - tests.support.offsite
          - "{{ testbed_server }}/data"
          - "{{ inventory_hostname }}"
          - agent
          - "{{ statedb_offsite.password }}"
        chdir: "{{ playbook_dir | dirname | dirname }}"
        creates: "{{ testbed_server }}/data/agent@{{ inventory_hostname }}"
      environment:
        PYTHONPATH: .collections
      delegate_to: localhost

- name: Start the server
  ansible.builtin.import_playbook: server.yml

- name: Put Hermes on the hosts
  ansible.builtin.import_playbook: ../shared/prepare.yml

- name: Give one other files and databases, and the other a store
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: lost_host
    testbed_steps: {mortal: [furnish], neighbour: [get_a_store]}
