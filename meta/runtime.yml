---
requires_ansible: ">=2.19.0"

# For module_defaults, as group/hermes_ops.statedb.statedb. All of these take hermes_user and hermes_python.
action_groups:
  statedb:
    - statedb_backup
    - statedb_catalog_info
    - statedb_discover
    - statedb_drill
    - statedb_erase
    - statedb_find_info
    - statedb_health
    - statedb_incident
    - statedb_move
    - statedb_probe
    - statedb_pull
    - statedb_rebuild
    - statedb_recover
    - statedb_snapshot
    - statedb_upgrade
    - statedb_watchdog

plugin_routing:
  modules:
    # The relay prints a module's progress on the workstation, and says why a module did not start.
    statedb_backup:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_catalog_info:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_discover:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_drill:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_erase:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_expire:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_fd_check:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_follow:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_health:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_incident_info:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_probe:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_rebuild:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_snapshot:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_upgrade:
      action_plugin: hermes_ops.statedb.statedb_relay
    statedb_watchdog:
      action_plugin: hermes_ops.statedb.statedb_relay
    # Ansible has no tombstone for a role. The role statedb was removed with this.
    statedb_step: &removed_step
      tombstone:
        removal_version: 0.3.0
        warning_text: >-
          Use a role of hermes_ops.statedb instead: health for the steps main and fleet_report, snapshot for snapshot,
          snapshot with `tasks_from: drill` for drill, watchdog for watchdogs, and recovery for plan, recover and conclude.
  action:
    statedb_step: *removed_step
