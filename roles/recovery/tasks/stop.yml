---
- name: stop | Set off the stop, catch-up, swap, start and verification on the host
  hermes_ops.statedb.statedb_incident:
    path: "{{ _statedb_incidents[0].path }}"
    incident: "{{ _statedb_incidents[0].incident }}"
    hermes_user: "{{ _statedb_incidents[0].hermes_user }}"
    hermes_python: "{{ _statedb_incidents[0].hermes_python }}"
    along_with: "{{ _statedb_incidents[1:] }}"
    detach: true
  register: _statedb_launched
  failed_when: false
  ignore_unreachable: true

- name: stop | Wait until Hermes has stopped, and nothing holds the store
  hermes_ops.statedb.statedb_incident_info:
    incidents: "{{ _statedb_incidents }}"
    wait_for: stop
    show_progress: true
  when: _statedb_has_begun
