---
- name: Note what the old host has
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps: {old-host: [note_the_home]}

- name: Reboot the old host
  hosts: old-host
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Reboot
      ansible.builtin.import_tasks: tasks/reboot.yml

    - name: Read the note
      become: true
      ansible.builtin.slurp:
        src: "{{ testbed_records }}/left.json"
      register: testbed_note

    - name: Give it to the new host
      become: true
      ansible.builtin.copy:
        content: "{{ testbed_note.content | b64decode }}"
        dest: "{{ testbed_records }}/left.json"
        mode: "0644"
      delegate_to: new-host

- name: Prove that all has arrived, and that only the new host serves
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: moved_host
    testbed_steps:
      old-host: [stays_down, is_left_as_it_was]
      new-host: [has_everything, never_ran_at_once, serves, is_not_fenced, is_protected]

- name: Prove that the workstation has kept nothing of the home
  hosts: new-host
  gather_facts: false
  tasks:
    - name: Look for the secret, for a conversation, and for any file that could hold a store
      ansible.builtin.find:
        paths: "{{ testbed_workstation }}"
        recurse: true
        hidden: true
        contains: "{{ item.contains | default(omit) }}"
        read_whole_file: true
        size: "{{ item.size | default(omit) }}"
      loop:
        - {contains: s3cr3t-key|marmalade}
        - {size: 200k}
      delegate_to: localhost
      register: testbed_found
      failed_when: testbed_found.matched > 0 or testbed_found.examined < 3
