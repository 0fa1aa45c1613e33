---
- name: Put the jobs of each home as they should be
  hermes_ops.statedb.statedb_step:
    step: watchdogs
