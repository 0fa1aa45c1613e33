---
- name: preflight | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: snapshot
  register: _statedb_checked
