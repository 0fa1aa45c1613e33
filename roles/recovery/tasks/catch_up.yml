---
- name: catch_up | Wait until the new store has the rows written since the capture
  hermes_ops.statedb.statedb_incident_info:
    incidents: "{{ _statedb_incidents }}"
    wait_for: catch_up
    show_progress: true
  when: _statedb_has_begun
