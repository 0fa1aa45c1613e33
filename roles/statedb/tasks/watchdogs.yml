---
# Ansible's own message would quote what it does not know, and that may be a secret.
- name: Require channels that the module can read
  ansible.builtin.fail:
    msg: >-
      statedb_alerts must be a list of channels, each with a type and some of url, token, chat_id and target,
      such as [{type: slack, url: "https://..."}]. Nothing was changed.
  when: >-
    __statedb_alerts is not sequence or __statedb_alerts | reject('mapping') | length > 0
    or __statedb_alerts | map('list') | flatten is not subset(['type', 'url', 'token', 'chat_id', 'target'])

- name: Find the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: none
    __statedb_may_be_gone: "{{ statedb_watchdogs == 'absent' }}"

- name: Put the jobs of each home as they should be
  hermes_ops.statedb.statedb_watchdog:
    hermes_home: "{{ item.home }}"
    hermes_user: "{{ item.user }}"
    hermes_python: "{{ statedb_hermes_python }}"
    profiles: "{{ statedb_profiles or [] }}"
    services: "{{ statedb_services or [] }}"
    state: "{{ statedb_watchdogs }}"
    host_name: "{{ inventory_hostname }}"
    alerts: "{{ __statedb_alerts }}"
    health_ignore: "{{ statedb_health_ignore or [] }}"
    scheduler: "{{ statedb_scheduler }}"
    watchdog_dir: "{{ statedb_watchdog_dir }}"
    test_alert: "{{ statedb_test_alert }}"
    heartbeat_url: "{{ statedb_heartbeat_url }}"
    metrics_dir: "{{ statedb_metrics_dir }}"
    playbook_command: "{{ statedb_playbook_command }}"
    watch_every: "{{ statedb_watch_every }}"
    health_every: "{{ statedb_health_every }}"
    lean_every: "{{ statedb_lean_every }}"
    snapshot_at: "{{ statedb_snapshot_at }}"
    freshness_every: "{{ statedb_freshness_every }}"
    snapshot_keep: "{{ statedb_snapshot_keep }}"
    lean_keep: "{{ statedb_lean_keep }}"
    snapshot_max_age: "{{ statedb_snapshot_max_age }}"
    snapshot_max_size: "{{ statedb_snapshot_max_size }}"
    disk_reserve: "{{ statedb_disk_reserve }}"
    quick_above: "{{ statedb_quick_above }}"
    watch_deadline: "{{ statedb_watch_deadline }}"
    job_deadline: "{{ statedb_job_deadline }}"
    remind_every: "{{ statedb_remind_every }}"
    quiet_period: "{{ statedb_quiet_period }}"
  become: "{{ true if __statedb_needed_root else omit }}"
  become_user: "{{ 'root' if __statedb_needed_root else omit }}"
  # The jobs outlive a home that is deleted.
  loop: "{{ __statedb_found.homes or [{'home': statedb_hermes_home or '~/.hermes', 'user': statedb_hermes_user}] }}"
  register: __statedb_rollouts
  # Its words are shown below.
  no_log: true
  failed_when: false

- name: Watchdogs
  ansible.builtin.debug:
    msg: "{{ __statedb_rollouts.results | selectattr('summary', 'defined') | map(attribute='summary') | flatten }}"

- name: Fail for the homes that are not as they should be
  ansible.builtin.import_tasks: fail_for.yml
  vars:
    __statedb_results: "{{ __statedb_rollouts.results }}"
