---
# From the stop to the end, the host works by itself, so that a lost connection cannot strand it. The first task sets that
# off. The tasks after it only read the journal, and fail at the step that has failed.
- name: steps | Set off the work on the host
  hermes_ops.statedb.statedb_upgrade:
    incident: "{{ _statedb_pinned.incident }}"
    detach: true
  register: _statedb_launched
  failed_when: false
  ignore_unreachable: true

- name: steps | Follow the upgrade
  when: _statedb_is_under_way
  module_defaults:
    hermes_ops.statedb.statedb_incident_info: &following
      incidents: "{{ _statedb_upgrades }}"
      show_progress: true
  block:
    - name: steps | Wait until Hermes has stopped
      hermes_ops.statedb.statedb_incident_info:
        wait_for: stop

    - name: steps | Follow the way forward
      when: not _statedb_settings.goes_back
      block:
        - name: steps | Wait for statedb_upgrade_command
          hermes_ops.statedb.statedb_incident_info:
            wait_for: command

        - name: steps | Wait until the new Hermes has migrated each store, and nothing is missing
          hermes_ops.statedb.statedb_incident_info:
            wait_for: migrate

        - name: steps | Wait until it has been started
          hermes_ops.statedb.statedb_incident_info:
            wait_for: start

        - name: steps | Wait until it writes and searches, and has every message and cron job
          hermes_ops.statedb.statedb_incident_info:
            wait_for: verify
  rescue:
    - name: steps | Go on to the way back, and to the report, which says why
      ansible.builtin.debug:
        msg: The host goes on by itself. The report below says why this step failed.

- name: steps | Follow the rest
  when: _statedb_is_under_way
  vars:
    _statedb_defer_failures: true
  block:
    - name: steps | If the host goes back, wait for statedb_downgrade_command, the pinned point and the old Hermes
      hermes_ops.statedb.statedb_incident_info:
        <<: *following
        wait_for: go_back

    # Where the first call waited for the end, it has the result already.
    - name: steps | Collect the result from the host
      hermes_ops.statedb.statedb_follow:
        errand: "{{ _statedb_launched.errand }}"
        show_progress: true
      register: _statedb_collected
      changed_when: false
      when: _statedb_launched.errand is defined
