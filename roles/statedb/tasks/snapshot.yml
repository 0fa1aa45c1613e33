---
- name: Take a snapshot of each store
  hermes_ops.statedb.statedb_step:
    step: snapshot
