---
# Written by ./dev docs. Edit the role's meta/argument_specs.yml.
statedb_operation: "recover"
statedb_restore_from: null
statedb_restore_upload: null
statedb_merge: false
statedb_sessions: []
statedb_erase_unknown: false
statedb_files: null
statedb_archive_after: "off"
statedb_import_unsaved: false
statedb_confirm: []
statedb_accept_loss: false
statedb_end_foreign_holders: false
statedb_extra_sources: []
statedb_settle_seconds: 10
statedb_start_timeout: 120
statedb_pre_stop_tasks: null
statedb_post_start_tasks: null
statedb_health_ignore: []
statedb_pull_dir: null
statedb_offsite_maintenance: null
