---
- name: start | Wait until what was running has been started
  hermes_ops.statedb.statedb_incident_info:
    incidents: "{{ _statedb_incidents }}"
    wait_for: start
    show_progress: true
  when: _statedb_has_begun
