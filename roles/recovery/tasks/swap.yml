---
- name: swap | Wait until the new store is in place, and the old files are set aside
  hermes_ops.statedb.statedb_incident_info:
    incidents: "{{ _statedb_incidents }}"
    wait_for: swap
    show_progress: true
  when: _statedb_has_begun
