---
# Alert rules for the metrics that the jobs write to statedb_metrics_dir.
groups:
  - name: statedb
    rules:
      - alert: StatedbCritical
        expr: statedb_problem == 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}, profile {{ $labels.profile }}: a critical {{ $labels.topic }} problem"
          description: >-
            `statedb.pyz status` on the host gives the evidence and the command to run.
            Do not ask Hermes to repair itself, and never delete the -wal or -shm files.

      - alert: StatedbWarning
        expr: statedb_problem == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}, profile {{ $labels.profile }}: a {{ $labels.topic }} problem"

      # These four hold even when the jobs are dead and the file no longer changes.
      - alert: StatedbSnapshotStale
        expr: time() - statedb_snapshot_last_success_timestamp_seconds{kind="full"} > 48 * 3600
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}, profile {{ $labels.profile }}: no good snapshot in 48 hours"

      - alert: StatedbDatabaseBackupStale
        expr: time() - statedb_database_restorable_timestamp_seconds > 48 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}, profile {{ $labels.profile }}: {{ $labels.database }} has no recent backup"

      - alert: StatedbOffsiteStale
        expr: time() - statedb_offsite_timestamp_seconds > 3 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}, profile {{ $labels.profile }}: nothing was sent off the host in 3 hours"

      - alert: StatedbJobStopped
        expr: time() - statedb_job_last_run_timestamp_seconds > 2 * statedb_job_interval_seconds
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the {{ $labels.task }} job has stopped running"

      - alert: StatedbAlertsUndelivered
        expr: statedb_alerts_undelivered > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver its own alerts"
