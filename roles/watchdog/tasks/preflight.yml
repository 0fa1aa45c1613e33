---
- name: preflight | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: watchdog
  register: _statedb_checked
