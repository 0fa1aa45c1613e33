---
# This shows who holds each store. The next task judges the holders, and refuses one that is no service.
- name: handles | Check the handles on each store
  hermes_ops.statedb.statedb_fd_check:
    path: "{{ _statedb_store.path }}"
  loop: "{{ _statedb_plan.work | selectattr('is_database') }}"
  loop_control:
    loop_var: _statedb_store
    label: >-
      {{ _statedb_store.shown }}, handles: {{ _statedb_holders.verdict | default('unknown') }},
      held by pids: {{ _statedb_holders.holders | default([]) | map(attribute='pid') | map('int') | list }}
  register: _statedb_holders
