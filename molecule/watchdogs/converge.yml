---
- name: Roll out the watchdogs
  ansible.builtin.import_playbook: hermes_ops.statedb.watchdogs

- name: Prove that the rollout saw the job that was there before
  hosts: hermes
  gather_facts: false
  tasks:
    - name: Look for it in the result
      ansible.builtin.assert:
        that: __statedb_rollouts.results[0].similar_jobs == ['line 1 of the crontab of agent']
