---
- name: preflight | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: recovery
  register: _statedb_checked
