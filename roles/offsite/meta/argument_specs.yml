---
argument_specs:
  main:
    short_description: Send an encrypted copy of each Hermes home off the host
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: &options
      statedb_rebuild_from:
        type: str
        description: >-
          The lost host, as the inventory named it. By default, this host. If the user or the home was another, write
          C(USER@HOST) or C(USER@HOST:HOME).
      statedb_restore_from:
        type: raw
        description: For a rebuild, an earlier time in UTC, or C(latest).
      statedb_settle_seconds:
        type: float
        default: 10
        description: How long Hermes must keep running after a rebuild has started it.
      statedb_start_timeout:
        type: float
        default: 120
        description: How many seconds the gateway may then take to open its store.
      statedb_offsite_maintenance:
        # It is checked where an error cannot show a secret.
        type: raw
        description: >-
          The workstation's own access, with which C(maintenance) removes old copies. It has those of C(repository),
          C(password) and C(env) that differ from C(statedb_offsite). It never goes to a host.
      statedb_confirm:
        type: list
        elements: str
        description: The names of the hosts that may be rebuilt although the lost one has only just sent a copy.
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
  rebuild:
    short_description: Rebuild a lost Hermes home on this host
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: *options
  expire:
    short_description: Remove old copies off the host
    description:
      - It needs the C(statedb_results) of another role, to know the host's Hermes users, and leaves them as they are.
    options: *options
