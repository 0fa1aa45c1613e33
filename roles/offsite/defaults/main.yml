---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_rebuild_from: null
statedb_restore_from: null
statedb_settle_seconds: 10
statedb_start_timeout: 120
statedb_offsite_maintenance: null
statedb_confirm: []
