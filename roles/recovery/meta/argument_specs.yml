---
argument_specs:
  main:
    short_description: Recover, restore, roll back, reset, erase from or compact the stores of a host
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: &options
      statedb_batch:
        type: raw
        default: 25%
        description: How many hosts are worked on at once, after the first. Set it with C(-e).
      statedb_operation:
        type: str
        choices: [recover, restore, rollback, reset, erase, compact]
        default: recover
        description: What the role does, if you use it in a playbook of your own.
      statedb_restore_from:
        type: raw
        description: For C(restore), a time, a date, C(latest), a snapshot's label or name, or a path on the host.
      statedb_restore_upload:
        type: str
        description: For C(restore), a copy on the workstation instead.
      statedb_merge:
        type: bool
        default: false
        description: For C(restore), add the rows that only the copy has, and lose none.
      statedb_sessions:
        type: list
        elements: str
        description: >-
          For C(restore), the ids of the only conversations to bring back, also archived ones. All else stays as it is. For C(erase), those of
          the conversations to erase.
      statedb_erase_unknown:
        type: bool
        default: false
        description: For C(erase), go ahead with an id that neither the store nor a backup has.
      statedb_files:
        type: list
        elements: str
        description: >-
          For C(restore) and C(rollback), the only files, folders and databases to work on, as paths within the profile.
          A folder means its plain files, and not the databases in it. For C(recover), the only databases to mend.
      statedb_archive_after:
        type: raw
        default: "off"
        description: >-
          For C(maintenance), move the conversations that ended longer ago than this into an archive, such as C(90d) or
          C(6 months).
      statedb_import_unsaved:
        type: bool
        default: false
        description: For C(recover), bring in the turns that Hermes set aside when it could not store them.
      statedb_confirm:
        type: list
        elements: str
        description: The names of the hosts on which a reset, a merge or an erasure may go ahead.
      statedb_accept_loss:
        type: raw
        default: false
        description: C(true), or the most messages of one store, or rows of another database, that may be lost or partial.
      statedb_end_foreign_holders:
        type: bool
        default: false
        description: >-
          End the Hermes user's processes that hold a store and are no service, such as an open chat.
          They are not started again.
      statedb_extra_sources:
        type: list
        elements: str
        description: >-
          Further older copies on the host. If one has diverged from the store, the conversations of both are kept.
          If the host has several stores, choose one with C(statedb_profiles).
      statedb_settle_seconds:
        type: float
        default: 10
        description: How many seconds Hermes must run on the new store before it is checked a second time.
      statedb_start_timeout:
        type: float
        default: 120
        description: How many seconds the gateway may take to open the new store, and one more for each 50 MB.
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
        description: Shell patterns for databases that C(recover) leaves alone, besides those that the watchdogs ignore.
      # Ansible turns away a role parameter that is not listed here, so these are named again.
      statedb_hosts: &common
        type: raw
        description: See the role C(hermes_ops.statedb.common).
      statedb_pull_dir:
        type: str
        description: For C(erase), the folder on the workstation whose pulled copies are cleared too.
      statedb_offsite_maintenance:
        type: raw
        description: For C(erase), the workstation's own access, with which it clears the copies off the host.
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
  choose_erased:
    short_description: Find the conversations that an erasure means, and ask for the confirmation
    options: *options
  clear_copies:
    short_description: After the work, erase them from the copies, and fail the host while anything is left
    options: *options
  plan:
    short_description: Probe each store, and print what will be done
    options: *options
  work:
    short_description: Carry out the plan, and fail the host only for a failure after a stop
    options: *options
  conclude:
    short_description: Fail the host if any of its stores was refused
    options: *options
