---
- name: Probe the stores, and plan
  hermes_ops.statedb.statedb_step:
    step: plan
  changed_when: false
