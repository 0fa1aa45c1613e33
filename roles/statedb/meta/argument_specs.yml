---
argument_specs:
  main:
    short_description: Print the health of each store on the host
    description:
      - The other entry points are C(snapshot), and C(plan), C(recover) and C(conclude), which run in that order.
    options:
      <<: &discovery
        statedb_hermes_user:
          type: str
          description: The user that Hermes runs as. By default, every user who has a Hermes home.
        statedb_hermes_home:
          type: str
          description: The Hermes home, where C(~) is the Hermes user's. By default, every home that is found.
        statedb_hermes_python:
          type: str
          description: Hermes' interpreter. By default it is found from processes, units and the usual places.
        statedb_profiles:
          type: list
          elements: str
          description: The profiles to work on; C(default) is the home's own store. By default, all.
        statedb_services:
          type: list
          elements: str
          description: Further systemd units to stop and start with a store.
        statedb_stop_command:
          type: str
          description: Without systemd, a shell command that stops Hermes. It runs as the Hermes user.
        statedb_start_command:
          type: str
          description: Without systemd, a shell command that starts Hermes. It runs as the Hermes user.
      statedb_depth:
        type: str
        choices: [quick, full]
        default: full
        description: How deep the health check goes.
  snapshot:
    short_description: Take a snapshot of each store on the host
    options:
      <<: *discovery
      statedb_snapshot_dir:
        type: str
        description: >-
          A folder on the host, in which each user and profile gets a folder of snapshots.
          By default they go to C(state-db-snapshots) beside each store, where a recovery finds them.
  plan:
    short_description: Probe each store, and print what a recovery will do
    options: &recovery
      <<: *discovery
      statedb_accept_loss:
        type: raw
        default: false
        description: C(true), or the most messages of one store that may be lost or partial.
      statedb_end_foreign_holders:
        type: bool
        default: false
        description: End the Hermes user's processes that hold a store and are no service, such as an open chat.
      statedb_extra_sources:
        type: list
        elements: str
        description: Older copies on the host, besides those that are found in the Hermes home.
      statedb_settle_seconds:
        type: float
        default: 10
        description: How long Hermes runs between the two verifications.
      statedb_start_timeout:
        type: float
        default: 120
        description: How many seconds the gateway may take to open the new store.
      statedb_report_dir:
        type: str
        description: Where reports go on the workstation. By default, C(statedb-reports) in the current folder.
  recover:
    short_description: Recover the stores that the plan names
    options: *recovery
  conclude:
    short_description: Fail the host if any of its stores was left unrecovered
    options: {}
