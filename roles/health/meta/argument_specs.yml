---
argument_specs:
  main:
    short_description: Probe each store, and report on the fleet
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options:
      statedb_depth:
        type: str
        choices: [quick, full]
        default: full
        description: A quick probe reads a few pages in place; a full one checks a copy.
      statedb_tolerate:
        type: list
        elements: str
        description: Verdicts that do not fail a host, such as C(search_damaged) or C(unreachable), or C(all).
      statedb_acknowledge:
        type: list
        elements: str
        description: The advisories that you know of and do not want repeated, such as C(wal_reset_bug). A fault cannot be acknowledged.
      statedb_health_ignore:
        type: list
        elements: str
        description: Shell patterns for databases that are not checked, besides those that the watchdogs ignore.
      # Ansible turns away a role parameter that is not listed here, so these are named again.
      statedb_hosts: &common
        type: raw
        description: See the role C(hermes_ops.statedb.common).
      statedb_hermes_user: *common
      statedb_hermes_home: *common
      statedb_hermes_python: *common
      statedb_profiles: *common
      statedb_services: *common
      statedb_stop_command: *common
      statedb_start_command: *common
      statedb_work_dir: *common
      statedb_snapshot_dir: *common
      statedb_watchdog_dir: *common
      statedb_offsite: *common
      statedb_offsite_keep: *common
      statedb_offsite_series: *common
      statedb_offsite_exclude: *common
      statedb_restic_path: *common
      statedb_report_dir: *common
      statedb_playbook_command: *common
