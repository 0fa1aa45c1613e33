---
- name: Try a release that migrates the store, and loses the cron jobs and the memory
  hosts: localhost
  gather_facts: false
  vars:
    testbed_faulty:
      statedb_upgrade_command: >-
        {{ hostvars['upgraded-first'].statedb_upgrade_command }} && rm "$HERMES_HOME/cron/jobs.json" "$HERMES_HOME/memories/MEMORY.md"
  tasks:
    - name: Run upgrade.yml on both hosts
      ansible.builtin.command:
        argv:
          - ansible-playbook
          - --inventory={{ playbook_dir }}/inventory
          - --extra-vars={{ testbed_faulty | to_json }}
          - hermes_ops.statedb.upgrade
      environment:
        ANSIBLE_FORCE_COLOR: "false"
      register: testbed_run
      changed_when: true
      failed_when: false

    - name: Expect the first to go back, and the run to end there
      ansible.builtin.assert:
        that:
          - testbed_run.rc == 2
          - testbed_run.stdout is search('The upgrade failed. .*Water the plants.*MEMORY.md.*The old Hermes serves again')
          - "'Not touched: upgraded-second' in testbed_run.stdout + testbed_run.stderr"
          - testbed_run.stdout is search('upgraded-first +:.*failed=1')
          - testbed_run.stdout is search('upgraded-second +:.*changed=0 .*failed=0')
        fail_msg: "{{ testbed_run.stdout_lines + testbed_run.stderr_lines }}"
        quiet: true

- name: Prove that both serve on the older release
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: upgraded_host
    testbed_steps:
      upgraded-first: [is_older, has_everything, serves]
      upgraded-second: [is_older, has_everything, is_untouched]

- name: Upgrade with the sound release
  ansible.builtin.import_playbook: hermes_ops.statedb.upgrade
