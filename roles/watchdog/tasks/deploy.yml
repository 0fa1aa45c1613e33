---
- name: deploy | Put the program, settings and schedule of each home as they should be
  hermes_ops.statedb.statedb_watchdog: &deployment
    hermes_home: "{{ _statedb_home.home }}"
    hermes_user: "{{ _statedb_home.user }}"
    state: "{{ statedb_watchdogs }}"
    host_name: "{{ inventory_hostname }}"
    playbook_command: "{{ _statedb_checked.command }}"
    scheduler: "{{ statedb_scheduler }}"
    heal: "{{ 'never' if statedb_heal is none else statedb_heal }}"
    heal_every: "{{ statedb_heal_every }}"
    stop_command: "{{ statedb_stop_command }}"
    start_command: "{{ statedb_start_command }}"
    acknowledge: "{{ statedb_acknowledge or [] }}"
    health_ignore: "{{ statedb_health_ignore or [] }}"
    watch_every: "{{ 'never' if statedb_watch_every is none else statedb_watch_every }}"
    health_every: "{{ 'never' if statedb_health_every is none else statedb_health_every }}"
    increment_every: "{{ 'never' if statedb_increment_every is none else statedb_increment_every }}"
    snapshot_at: "{{ 'never' if statedb_snapshot_at is none else statedb_snapshot_at }}"
    offsite_every: "{{ 'never' if statedb_offsite_every is none else statedb_offsite_every }}"
    freshness_every: "{{ 'never' if statedb_freshness_every is none else statedb_freshness_every }}"
    snapshot_keep: "{{ statedb_snapshot_keep }}"
    increment_keep: "{{ statedb_increment_keep }}"
    snapshot_max_age: "{{ statedb_snapshot_max_age }}"
    snapshot_max_size: "{{ statedb_snapshot_max_size }}"
    disk_reserve: "{{ statedb_disk_reserve }}"
    quick_above: "{{ statedb_quick_above }}"
    watch_deadline: "{{ statedb_watch_deadline }}"
    job_deadline: "{{ statedb_job_deadline }}"
    remind_every: "{{ 'never' if statedb_remind_every is none else statedb_remind_every }}"
    quiet_period: "{{ statedb_quiet_period }}"
    offsite: "{{ _statedb_offsite }}"
    offsite_exclude: "{{ statedb_offsite_exclude or [] }}"
    offsite_keep: "{{ statedb_offsite_keep }}"
    offsite_home_every: "{{ statedb_offsite_home_every }}"
    offsite_max_age: "{{ statedb_offsite_max_age }}"
    alerts: "{{ [statedb_alerts or []] | flatten }}"
    test_alert: "{{ statedb_test_alert }}"
    heartbeat_url: "{{ statedb_heartbeat_url }}"
    proxy_url: "{{ statedb_proxy_url }}"
    no_proxy: "{{ statedb_no_proxy or [] }}"
    ca_file: "{{ statedb_ca_file }}"
    metrics_dir: "{{ statedb_metrics_dir }}"
    watchdog_dir: "{{ statedb_watchdog_dir }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    hermes_python: "{{ statedb_hermes_python }}"
    profiles: "{{ statedb_profiles or [] }}"
    services: "{{ statedb_services or [] }}"
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
    # The jobs outlive a home that is deleted, and can still be removed.
    _statedb_lost_home:
      home: "{{ statedb_hermes_home or '~/.hermes' }}"
      user: "{{ statedb_hermes_user }}"
    _statedb_homes: "{{ _statedb_found.homes or ([_statedb_lost_home] if _statedb_checked.is_removal else []) }}"
  loop: "{{ _statedb_homes if _statedb_found.homes is defined else [] }}"
  loop_control:
    loop_var: _statedb_home
  register: _statedb_deployed
  # Its options hold webhooks and tokens. The report shows the changes, and the diff, without them.
  no_log: true

- name: deploy | Do that again as root, if the right to stop and start system units has to change
  hermes_ops.statedb.statedb_watchdog: *deployment
  become: true
  vars:
    ansible_become_user: root
    _statedb_denied: >-
      {{ _statedb_deployed.results | default([]) | selectattr('code', 'defined') | selectattr('code', 'eq', 'needs_root') }}
  loop: "{{ _statedb_denied | map(attribute='_statedb_home') if _statedb_may_use_root else [] }}"
  loop_control:
    loop_var: _statedb_home
  register: _statedb_deployed_as_root
  no_log: true
