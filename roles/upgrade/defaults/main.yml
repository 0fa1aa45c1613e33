---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_upgrade_command: null
statedb_downgrade_command: null
statedb_upgrade_timeout: "30m"
statedb_go_back: false
statedb_upgrade_again: false
statedb_end_foreign_holders: false
statedb_settle_seconds: 10
statedb_start_timeout: 120
statedb_pre_stop_tasks: null
statedb_post_start_tasks: null
statedb_health_ignore: []
