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
  lean_every:
    description: How often a lean snapshot is taken if anything changed, or C(never).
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
  snapshot_keep:
    description: The full snapshots of so many days are kept. Days without a good one do not count.
    type: raw
    default: 7
  lean_keep:
    description: So many lean snapshots are kept.
    type: raw
    default: 24
  increment_keep:
    description: How long increments are kept, together with the snapshot that they follow.
    type: raw
    default: 7d
  snapshot_max_age:
    description: A newest good snapshot that is older than this is an alert.
    type: raw
    default: 48h
  snapshot_max_size:
    description: The most that one store's snapshots and increments may take, as a size or a share of
      the disk, or C(none).
    type: raw
    default: 25%
  disk_reserve:
    description: No job takes free space below this, and less is an alert. A size or a share of the disk.
    type: raw
    default: 500MB
  quick_above:
    description: A larger database gets a quick check hourly, the full one daily, and no lean snapshots.
    type: raw
    default: 1GB
  watch_deadline:
    description: The watch job is ended after this long on one profile.
    type: raw
    default: 2m
  job_deadline:
    description: Any other job is ended after this long on one profile.
    type: raw
    default: 3h
  remind_every:
    description: How often a standing problem is told again, or C(never).
    type: raw
    default: 6h
  quiet_period:
    description: How long the logs must stay clear before a full check may end an alert that they began.
    type: raw
    default: 15m
  offsite_home_every:
    description: How often the home's files and other databases are sent with them.
    type: raw
    default: 1h
  offsite_max_age:
    description: A newest copy off the host that is older than this is an alert.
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
"""

    RECOVERY = r"""
options:
  accept_loss:
    description: C(true), or the most messages of one store that may be lost or partial.
    type: raw
    default: false
  extra_sources:
    description: Older copies on the host, besides those that are found. Unlike those, they are united
      with a store from which they diverged. Where the host has several stores, choose one with C(statedb_profiles).
    type: list
    default: []
    elements: str
  settle_seconds:
    description: How long Hermes runs between the two verifications.
    type: float
    default: 10
  start_timeout:
    description: How many seconds the gateway may take to open the new store, and one more for each 50
      MB.
    type: float
    default: 120
  confirm:
    description: The names of the hosts on which a reset or a merge may go ahead.
    type: list
    default: []
    elements: str
"""
