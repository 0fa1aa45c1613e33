---
argument_specs:
  main:
    short_description: Install the scheduled checks, snapshots and alerts
    description:
      - It leaves C(statedb_results), with an entry for each store.
    options:
      statedb_watchdogs:
        type: str
        choices: [present, absent]
        default: present
        description: C(absent) removes the jobs, the program and its saved state. The snapshots stay.
      statedb_scheduler:
        type: str
        choices: [cron, systemd, hermes, none, auto]
        default: cron
        description: What starts the jobs. C(auto) is cron if that runs, and else systemd.
      statedb_heal:
        type: raw
        default: never
        description: With C(lossless), the jobs recover a store by themselves if nothing is lost, partial or uncertain.
      statedb_heal_every:
        type: raw
        default: 24h
        description: Each store gets at most one attempt at healing in this time. C(0) lifts the limit.
      statedb_acknowledge:
        type: list
        elements: str
        description: The advisories that you know of and do not want repeated, such as C(wal_reset_bug). A fault cannot be acknowledged.
      statedb_health_ignore:
        type: list
        elements: str
        description: Shell patterns for paths within a home, such as C(browser/*), of databases that are not to be checked.
      statedb_watch_every:
        type: raw
        default: 5m
        description: How often the logs are read and the cheap checks are made. With C(statedb_heal), it is every minute.
      statedb_health_every:
        type: raw
        default: 1h
        description: How often every database in the home is checked.
      statedb_increment_every:
        type: raw
        default: 1m
        description: How often the rows that have changed are stored as an increment, or C(never).
      statedb_offsite_every:
        type: raw
        default: 5m
        description: With C(statedb_offsite), how often new increments are sent off the host, or C(never).
      statedb_offsite_home_every:
        type: raw
        default: 1h
        description: How often the rest of the home, such as a workspace, is sent with them.
      statedb_offsite_max_age:
        type: raw
        default: 3h
        description: You get an alert if the newest copy off the host is older than this.
      statedb_snapshot_at:
        type: raw
        default: "02:00"
        description: When the daily snapshot is taken, in UTC, or C(never).
      statedb_freshness_every:
        type: raw
        default: 6h
        description: How often the age of the snapshots and of the other jobs is checked, or C(never).
      statedb_snapshot_keep:
        type: raw
        default: 7
        description: How many days of full snapshots are kept. Days without a good one do not count.
      statedb_increment_keep:
        type: raw
        default: 7d
        description: How long increments are kept, together with the snapshot that they follow.
      statedb_snapshot_max_age:
        type: raw
        default: 48h
        description: You get an alert if the newest good snapshot is older than this.
      statedb_snapshot_max_size:
        type: raw
        default: 25%
        description: The most that one database's snapshots and increments may take, as a size or a share of the disk, or C(none).
      statedb_disk_reserve:
        type: raw
        default: 500MB
        description: The free space that the jobs leave, as a size or a share of the disk. If there is less, you get an alert.
      statedb_quick_above:
        type: raw
        default: 1GB
        description: A larger database gets a quick check hourly, and the full one daily.
      statedb_watch_deadline:
        type: raw
        default: 2m
        description: The watch job is ended after this long on one profile.
      statedb_job_deadline:
        type: raw
        default: 3h
        description: Any other job is ended after this long on one profile.
      statedb_remind_every:
        type: raw
        default: 6h
        description: How often you are reminded of an open problem, or C(never).
      statedb_quiet_period:
        type: raw
        default: 15m
        description: How long the logs must stay clear before an alert that came from them can end.
      statedb_alerts:
        # The module checks it, where an error cannot show a secret.
        type: raw
        description: The channels, each with its C(type) and its settings. Each gets every alert, and so does syslog.
      statedb_test_alert:
        type: bool
        default: false
        description: Send a test to each channel and the heartbeat, and fail the host if one does not take it.
      statedb_heartbeat_url:
        type: raw
        description: >-
          A dead-man service's URL, requested after each watch job. Each host needs its own, so C({host}) and C({home})
          in it stand for the names of the host and of the Hermes home.
      statedb_proxy_url:
        type: raw
        description: The proxy for alerts and the heartbeat, as C(http://USER:PASSWORD@HOST:PORT). The login is optional.
      statedb_no_proxy:
        type: list
        elements: str
        description: Hosts and domains that alerts and the heartbeat reach without a proxy.
      statedb_ca_file:
        type: str
        description: >-
          A PEM file on the host, with certificate authorities that alerts and the heartbeat trust besides the system's.
      statedb_metrics_dir:
        type: str
        description: The node exporter's textfile folder. The Hermes user must be able to write it.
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
