---
- name: Roll out the watchdogs
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs

- name: Prove that a rollout sees the job that was there before
  hosts: hermes
  gather_facts: false
  tasks:
    - name: Ask what a rollout would do
      hermes_ops.statedb.statedb_watchdog:
        hermes_user: agent
        hermes_home: ~/.hermes
        scheduler: "{{ statedb_scheduler | default('cron') }}"
      become: "{{ ansible_user != 'agent' }}"
      check_mode: true
      register: testbed_rollout
      changed_when: false
      failed_when: testbed_rollout.similar_jobs != ['line 1 of the crontab of agent']
