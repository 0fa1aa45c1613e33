---
- name: Build and verify a new store, then stop, swap and start
  hermes_ops.statedb.statedb_step:
    step: recover
