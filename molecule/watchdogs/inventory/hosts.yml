---
hermes:
  hosts:
    by-cron:
      ansible_port: 22121
      ansible_user: ops
      statedb_alerts:
        - type: webhook
          url: http://127.0.0.1:18099/hook/s3cr3t-path
      statedb_heartbeat_url: http://127.0.0.1:18099/beat
    by-systemd:
      ansible_port: 22122
      ansible_user: agent
      statedb_scheduler: systemd
    by-hermes:
      ansible_port: 22123
      ansible_user: ops
      statedb_scheduler: hermes
  vars:
    ansible_host: 127.0.0.1
    ansible_ssh_private_key_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/operator"
    ansible_ssh_extra_args: -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes
    statedb_watch_every: 1m
    statedb_health_every: 1m
    statedb_freshness_every: 1m
    statedb_quiet_period: 5s
    # Half a day away, so that no new day begins for the jobs during the scenario.
    statedb_snapshot_at: "{{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') ~ '/far-hour') }}:00"
    statedb_disk_reserve: 50MB
    statedb_metrics_dir: /var/lib/node-exporter
    statedb_settle_seconds: 0
    statedb_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/reports"
