---
argument_specs:
  main:
    short_description: Move a Hermes home, with its backups, from one host to another
    description:
      - Run it in a play that has exactly these two hosts, with the strategy C(linear).
      - It leaves C(statedb_results) on both, with an entry for each store.
    options:
      statedb_move_from:
        type: str
        description: The host that has the home now, as the inventory names it. Give it with C(-e).
      statedb_move_to:
        type: str
        description: The host that is to get it. It needs Hermes, and a service for it. Give it with C(-e).
      statedb_settle_seconds:
        type: float
        default: 10
        description: How long Hermes must keep running after its start.
      statedb_start_timeout:
        type: float
        default: 120
        description: How many seconds the gateway may take to open its store.
      statedb_end_foreign_holders:
        type: bool
        default: false
        description: Whether to end the Hermes user's other processes that have a store open on the old host.
      statedb_pre_stop_tasks:
        type: str
        description: >-
          A task file of yours, which runs on the old host just before Hermes is stopped. If it fails, nothing is stopped.
      statedb_post_start_tasks:
        type: str
        description: >-
          A task file of yours, which runs on the new host once Hermes serves there. After a failure it runs on the old host.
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
