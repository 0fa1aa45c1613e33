---
- name: Prove that both serve on the newer release
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: upgraded_host
    testbed_steps:
      upgraded-first: [is_newer, has_everything, serves]
      upgraded-second: [is_newer, has_everything, serves, was_stopped_once]

- name: Prove that the hooks ran around each attempt, and that each has its report
  hosts: upgraded-first
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Read what the hooks were told
      ansible.builtin.command:
        argv: [sed, "s/, starts.*//", "{{ testbed_records }}/hooks"]
      register: testbed_hooks
      changed_when: false

    - name: Compare
      ansible.builtin.assert:
        that:
          - testbed_hooks.stdout_lines == [testbed_before, 'post_start, rolled_back', testbed_before, 'post_start, recovered']
          - testbed_reports | select('search', '0.18.2') | select('search', '0.19.0') | length == 2
        fail_msg: "{{ testbed_hooks.stdout_lines + testbed_reports }}"
      vars:
        testbed_before: pre_stop, writer active, planned
        testbed_reports: "{{ query('ansible.builtin.file', *query('ansible.builtin.fileglob', statedb_report_dir ~ '/upgraded-first/*.md')) }}"

- name: Take the upgrade of one host back, after it has stored more
  ansible.builtin.import_playbook: hermes_ops.statedb.upgrade
  vars:
    statedb_hosts: upgraded-second
    statedb_go_back: true

- name: Prove that it serves on the older release, with what the newer one stored
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: upgraded_host
    testbed_steps:
      upgraded-second: [is_older, has_everything, serves]
