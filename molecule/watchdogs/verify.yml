---
- name: Prove that a rollout sees the job that was there before
  hosts: by-cron
  gather_facts: false
  tasks:
    - name: Ask what a rollout would do
      hermes_ops.statedb.statedb_watchdog:
        hermes_user: agent
      become: true
      check_mode: true
      register: testbed_rollout
      changed_when: false
      failed_when: testbed_rollout.similar_jobs != ['line 1 of the crontab of agent']

- name: Let the schedulers meet the faults
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_steps:
      by-cron: [add_profiles, break_things, mend_by_hand, scheduled_by=cron]
      by-systemd: [a_long_job_holds_up_no_finding, scheduler_runs_every_job, scheduled_by=systemd]
      by-hermes: [a_long_job_holds_up_no_finding, scheduler_runs_every_job, scheduled_by=hermes]

- name: Do what the alert about search says
  ansible.builtin.import_playbook: hermes_ops.statedb.recover
  vars:
    statedb_hosts: by-cron
    statedb_profiles: search

- name: Do what the alert about the stale snapshot says, and pull it through sudo
  ansible.builtin.import_playbook: hermes_ops.statedb.snapshot
  vars:
    statedb_hosts: by-cron
    statedb_profiles: stale
    statedb_pull_dir: "{{ molecule_ephemeral_directory }}/pulled"

- name: Try the snapshots that the jobs took
  ansible.builtin.import_playbook: hermes_ops.statedb.drill
  vars:
    statedb_hosts: by-systemd

- name: Move a host to cron
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs
  vars:
    statedb_hosts: by-systemd
    statedb_scheduler: cron

- name: Count the alerts and the jobs
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_steps:
      by-cron: [one_alert_and_one_all_clear_each]
      by-systemd: [scheduled_by=cron, talk_and_zero_the_store]

- name: Recover the store that was zeroed
  ansible.builtin.import_playbook: hermes_ops.statedb.recover
  vars:
    statedb_hosts: by-systemd
    statedb_accept_loss: true

- name: Prove that the increments had every message
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_steps:
      by-systemd: [every_message_up_to_the_last_tick_is_back]

- name: Undo three everyday accidents
  ansible.builtin.import_playbook: accidents.yml

- name: Remove the jobs
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs
  vars:
    statedb_watchdogs: absent

- name: Prove that only the snapshots are left
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_steps:
      by-cron: [scheduled_by=none]
      by-systemd: [scheduled_by=none]
      by-hermes: [scheduled_by=none]

- name: Prove that the workstation has its copies
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Test the archives
      ansible.builtin.shell:
        cmd: gzip --test state.db-*.gz
        chdir: "{{ molecule_ephemeral_directory }}/pulled/by-cron/agent/stale"
      changed_when: false
