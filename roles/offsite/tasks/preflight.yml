---
- name: preflight | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: offsite
  register: _statedb_checked
