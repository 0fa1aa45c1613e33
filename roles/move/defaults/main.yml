---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_move_from: null
statedb_move_to: null
statedb_settle_seconds: 10
statedb_start_timeout: 120
statedb_end_foreign_holders: false
statedb_pre_stop_tasks: null
statedb_post_start_tasks: null
