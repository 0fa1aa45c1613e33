---
- name: preflight | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: health
  register: _statedb_checked
