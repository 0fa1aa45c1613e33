---
# Under the gateway and cron, each of three accidents is undone by one command.
- name: Overwrite a memory file, damage the board and delete a conversation
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: accidents_host
    testbed_steps: {by-systemd: [the_agent_works, three_accidents_happen]}

- name: Learn when all was still well
  hosts: by-systemd
  gather_facts: false
  tasks:
    - name: Read that time
      ansible.builtin.slurp:
        src: /var/lib/testbed/moment
      register: testbed_moment

- name: Bring the memory file back
  ansible.builtin.import_playbook: hermes_ops.statedb.restore
  vars:
    statedb_hosts: by-systemd
    statedb_files: memories/MEMORY.md
    statedb_restore_from: "{{ testbed_moment.content | b64decode }}"

- name: Prove that this did not stop Hermes
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: accidents_host
    testbed_steps: {by-systemd: [the_memory_is_back_and_hermes_was_not_stopped]}

- name: Mend the board
  ansible.builtin.import_playbook: hermes_ops.statedb.recover
  vars:
    statedb_hosts: by-systemd

- name: Bring the conversation back, and prove that all else is unchanged
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: accidents_host
    testbed_steps: {by-systemd: [the_conversation_is_found_and_restored, all_is_as_it_was]}
