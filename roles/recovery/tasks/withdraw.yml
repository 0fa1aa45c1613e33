---
- name: withdraw | End the incidents, if statedb_pre_stop_tasks failed
  hermes_ops.statedb.statedb_incident:
    path: "{{ _statedb_incidents[0].path }}"
    incident: "{{ _statedb_incidents[0].incident }}"
    hermes_user: "{{ _statedb_incidents[0].hermes_user }}"
    hermes_python: "{{ _statedb_incidents[0].hermes_python }}"
    along_with: "{{ _statedb_incidents[1:] }}"
    withdraw: statedb_pre_stop_tasks failed, so nothing was stopped. Correct that, then run this again.
  register: _statedb_withdrawn
  when: _statedb_launched | length == 0
