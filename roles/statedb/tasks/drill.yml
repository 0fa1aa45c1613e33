---
- name: Restore the newest snapshots, and try Hermes on them
  hermes_ops.statedb.statedb_step:
    step: drill
