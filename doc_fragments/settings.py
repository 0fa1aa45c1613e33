"""Written by ./dev docs. Edit the role's meta/argument_specs.yml."""


class ModuleDocFragment:
    WATCHDOG = r"""
options:
  watch_every:
    description: How often the logs are read and the cheap checks are made. With C(statedb_heal), it is
      every minute.
    type: raw
    default: 5m
  health_every:
    description: How often every database in the home is checked.
    type: raw
    default: 1h
  increment_every:
    description: How often the rows that have changed are stored as an increment, or C(never).
    type: raw
    default: 1m
  offsite_every:
    description: With C(statedb_offsite), how often new increments are sent off the host, or C(never).
    type: raw
    default: 5m
  freshness_every:
    description: How often the age of the snapshots and of the other jobs is checked, or C(never).
    type: raw
    default: 6h
  snapshot_at:
    description: When the daily snapshot is taken, in UTC, or C(never).
    type: raw
    default: 02:00
  watch_deadline:
    description: The watch job is ended after this long on one profile.
    type: raw
    default: 2m
  job_deadline:
    description: Any other job is ended after this long on one profile.
    type: raw
    default: 3h
  disk_reserve:
    description: The free space that the jobs leave, as a size or a share of the disk. If there is less,
      you get an alert.
    type: raw
    default: 500MB
  quick_above:
    description: A larger database gets a quick check hourly, and the full one daily.
    type: raw
    default: 1GB
  quiet_period:
    description: How long the logs must stay clear before an alert that came from them can end.
    type: raw
    default: 15m
  snapshot_keep:
    description: How many days of full snapshots are kept. Days without a good one do not count.
    type: raw
    default: 7
  increment_keep:
    description: How long increments are kept, together with the snapshot that they follow.
    type: raw
    default: 7d
  snapshot_max_age:
    description: You get an alert if the newest good snapshot is older than this.
    type: raw
    default: 48h
  snapshot_max_size:
    description: The most that one database's snapshots and increments may take, as a size or a share
      of the disk, or C(none).
    type: raw
    default: 25%
  offsite_home_every:
    description: How often the rest of the home, such as a workspace, is sent with them.
    type: raw
    default: 1h
  offsite_max_age:
    description: You get an alert if the newest copy off the host is older than this.
    type: raw
    default: 3h
  offsite_keep:
    description: How long the copies off the host are kept, counted back from the last complete one. Write
      months as days, such as C(180d).
    type: raw
    default: 30d
  heal:
    description: With C(lossless), the jobs recover a store by themselves if nothing is lost, partial
      or uncertain.
    type: raw
    default: never
  heal_every:
    description: Each store gets at most one attempt at healing in this time. C(0) lifts the limit.
    type: raw
    default: 24h
  remind_every:
    description: How often you are reminded of an open problem, or C(never).
    type: raw
    default: 6h
"""

    RECOVERY = r"""
options:
  accept_loss:
    description: C(true), or the most messages of one store, or rows of another database, that may be
      lost or partial.
    type: raw
    default: false
  extra_sources:
    description: Further older copies on the host. If one has diverged from the store, the conversations
      of both are kept. If the host has several stores, choose one with C(statedb_profiles).
    type: list
    default: []
    elements: str
  settle_seconds:
    description: How many seconds Hermes must run on the new store before it is checked a second time.
    type: float
    default: 10
  start_timeout:
    description: How many seconds the gateway may take to open the new store, and one more for each 50
      MB.
    type: float
    default: 120
  confirm:
    description: The names of the hosts on which a reset, a merge or an erasure may go ahead.
    type: list
    default: []
    elements: str
"""
