---
# meta/argument_specs.yml describes these. Null means: discover it.
statedb_hermes_user: null
statedb_hermes_home: null
statedb_hermes_python: null
statedb_profiles: []

statedb_services: []
statedb_stop_command: null
statedb_start_command: null

statedb_depth: full
statedb_snapshot_dir: null

statedb_accept_loss: false
statedb_end_foreign_holders: false
statedb_extra_sources: []
statedb_settle_seconds: 10
statedb_start_timeout: 120
statedb_report_dir: "{{ lookup('ansible.builtin.env', 'PWD') | default('.', true) }}/statedb-reports"
