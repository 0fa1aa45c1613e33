---
- name: Fail for what was refused
  hermes_ops.statedb.statedb_step:
    step: conclude
