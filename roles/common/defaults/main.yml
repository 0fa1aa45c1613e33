---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_hermes_user: null
statedb_hermes_home: null
statedb_hermes_python: null
statedb_profiles: []
statedb_services: []
statedb_stop_command: null
statedb_start_command: null
statedb_work_dir: null
statedb_snapshot_dir: null
statedb_watchdog_dir: "~/.local/state/statedb"
statedb_offsite: null
statedb_offsite_keep: "30d"
statedb_offsite_series: null
statedb_offsite_exclude: []
statedb_restic_path: null
statedb_report_dir: "{{ lookup('ansible.builtin.env', 'PWD') | default('.', true) }}/statedb-reports"
statedb_playbook_command: null
