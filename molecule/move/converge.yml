---
- name: Try to move to a host whose gateway does not start
  hosts: new-host
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Expect the move to go back
      ansible.builtin.import_tasks: tasks/move.yml
      vars:
        testbed_succeeds: false
        testbed_says: serves again

- name: Mend the new host
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps: {new-host: [mend_the_gateway]}

- name: Reboot the new host, whose units are enabled
  hosts: new-host
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Reboot
      ansible.builtin.import_tasks: tasks/reboot.yml

- name: Prove that the old host serves, and it alone
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps:
      old-host: [serves, is_not_fenced]
      new-host: [stays_down, start_the_fake_services]

- name: Move
  hosts: new-host
  gather_facts: false
  tasks:
    - name: Expect the move to succeed
      ansible.builtin.import_tasks: tasks/move.yml
      vars:
        testbed_succeeds: true
        testbed_says: Moved /home/agent/.hermes

    - name: Show how long Hermes was offline, for which the target is 15 s besides its own stop and start
      ansible.builtin.debug:
        msg: "{{ testbed_run.stdout_lines | select('search', 'offline') }}"
