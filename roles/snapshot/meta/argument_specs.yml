---
argument_specs:
  main:
    short_description: Take a snapshot of each store, and pull snapshots to the workstation
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: &options
      statedb_snapshot_label:
        type: str
        description: A name, such as C(before-upgrade). A snapshot is then always taken, and is kept until it is unpinned.
      statedb_snapshot_accept:
        type: bool
        default: false
        description: Takes the store for true as it is. What it has lost since its backups, even in a wipe, is no longer reported.
      statedb_snapshot_unpin:
        type: str
        description: A label whose snapshots no longer have to be kept. No new snapshot is taken.
      statedb_pull_dir:
        type: str
        description: A folder on the workstation, to which each store's full snapshots are copied, and which C(catalog) lists. By default none are.
      statedb_pull_keep:
        type: int
        default: 30
        description: How many days of snapshots the workstation keeps. Days without a good one do not count.
      statedb_drill_offsite:
        type: bool
        default: true
        description: With C(statedb_offsite), a drill also fetches the newest copy off the host and tries it.
      statedb_find:
        type: raw
        description: Words that C(catalog) searches for in the store and in every point, instead of listing the copies. They are never a template.
      statedb_find_deleted:
        type: bool
        default: false
        description: C(catalog) lists the conversations that are in a backup and no longer in the store. With C(statedb_find), only those with its words.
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
  drill:
    short_description: Restore each store's newest snapshots and increments into scratch space, and try Hermes on them
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: *options
  catalog:
    short_description: List every copy of each store
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options: *options
