---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_snapshot_label: null
statedb_snapshot_accept: false
statedb_snapshot_unpin: null
statedb_pull_dir: null
statedb_pull_keep: 30
statedb_drill_offsite: true
statedb_find: null
statedb_find_deleted: false
