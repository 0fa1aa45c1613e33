---
- name: Let cron send the home, and note what it has sent
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: lost_host
    testbed_steps: {mortal: [note_what_is_sent, cannot_forget], neighbour: [opens_only_its_own]}

- name: Keep that note
  hosts: mortal
  gather_facts: false
  become: true
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Fetch it
      ansible.builtin.fetch:
        src: "{{ testbed_records }}/sent.json"
        dest: "{{ testbed_server }}/sent.json"
        flat: true

- name: Destroy the host while its gateways and its writer run, and the neighbour, whose part is over
  ansible.builtin.import_playbook: ../shared/destroy.yml

- name: Make a new one
  ansible.builtin.import_playbook: ../shared/create.yml
  vars: &mortal
    testbed_hosts: mortal

- name: Start the server
  ansible.builtin.import_playbook: server.yml
  vars: *mortal

- name: Install Hermes' units, but no home
  ansible.builtin.import_playbook: ../shared/prepare.yml
  vars:
    testbed_hosts: mortal
    testbed_without_home: true

- name: Prove that nothing is rebuilt while the old host may still run
  hosts: mortal
  gather_facts: false
  tasks:
    - name: Try it
      block:
        - name: Rebuild without a confirmation
          ansible.builtin.import_role:
            name: hermes_ops.statedb.offsite
            tasks_from: rebuild
      rescue:
        - name: Note why not
          ansible.builtin.set_fact:
            testbed_refusal: "{{ statedb_results[-1].code }}"

    - name: Check the reason
      ansible.builtin.assert:
        that: testbed_refusal == 'needs_confirmation'

- name: Rebuild
  ansible.builtin.import_playbook: hermes_ops.statedb.rebuild
  vars:
    statedb_hosts: mortal
    statedb_confirm: mortal

- name: Bring the note back
  hosts: mortal
  gather_facts: false
  become: true
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Copy it
      ansible.builtin.copy:
        src: "{{ testbed_server }}/sent.json"
        dest: "{{ testbed_records }}/sent.json"
        mode: "0644"

- name: Prove that all is back, and is being sent again
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: lost_host
    testbed_steps: {mortal: [all_is_back]}

- name: Remove old copies, from the workstation
  hosts: mortal
  gather_facts: false
  tasks:
    - name: Do that as maintenance does
      ansible.builtin.import_role:
        name: hermes_ops.statedb.offsite
        tasks_from: expire

- name: Prove that they are gone
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: lost_host
    testbed_steps: {mortal: [only_old_copies_are_gone]}

- name: Prove that what is left still works, through sudo
  ansible.builtin.import_playbook: hermes_ops.statedb.drill
  vars:
    statedb_hosts: mortal
    statedb_profiles: default
