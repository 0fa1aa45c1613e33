---
argument_specs:
  main:
    short_description: Upgrade Hermes on a host, and go back if that fails
    description:
      - It leaves C(statedb_results), with one entry for the home.
    options: &options
      statedb_upgrade_command:
        type: str
        description: >-
          The shell command that installs the new release, such as C(hermes update). It runs as the Hermes user while
          Hermes is stopped. For a Hermes in a container, it runs on the host.
      statedb_downgrade_command:
        type: str
        description: >-
          The shell command that installs the old release again. Without it, a host cannot go back by itself.
      statedb_upgrade_timeout:
        type: raw
        default: 30m
        description: How long each of the two commands, and the migration of each store, may take. A bare number is seconds.
      statedb_go_back:
        type: bool
        default: false
        description: Take the last upgrade back with C(statedb_downgrade_command), and keep the conversations since.
      statedb_upgrade_again:
        type: bool
        default: false
        description: >-
          Run the command even on a host that it has upgraded in the last 20 hours, or to the version that it names.
      statedb_batch:
        type: raw
        default: 25%
        description: How many hosts are worked on at once, after the first. Set it with C(-e).
      statedb_end_foreign_holders:
        type: bool
        default: false
        description: >-
          End the Hermes user's processes that hold a store and are no service, such as an open chat.
          They are not started again.
      statedb_settle_seconds:
        type: float
        default: 10
        description: How many seconds the new Hermes must run before it is checked a second time.
      statedb_start_timeout:
        type: float
        default: 120
        description: How many seconds the gateway may take to open its store, and one more for each 50 MB.
      statedb_pre_stop_tasks:
        type: str
        description: >-
          A task file of yours, which runs just before Hermes is stopped on a host. If it fails, nothing is stopped.
      statedb_post_start_tasks:
        type: str
        description: >-
          A task file of yours, which runs after Hermes was started again. It also runs after a failure.
      statedb_health_ignore:
        type: list
        elements: str
        description: Shell patterns for databases whose faults do not keep a host from being upgraded.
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
  plan:
    short_description: Probe the home, and print what will be done
    options: *options
  work:
    short_description: Carry out the plan, and fail the host unless it ends as planned
    options: *options
  conclude:
    short_description: Fail the host if its plan was refused
    options: *options
