---
- name: Prove that check mode changed nothing
  hosts: hermes
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
    - ../shared/vars/admin.yml
    - vars/plan.yml
  tasks:
    - name: Check the host
      ansible.builtin.import_tasks: ../shared/tasks/check.yml
      vars:
        testbed_checks: [untouched, no_new_files]
