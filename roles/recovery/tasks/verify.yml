---
- name: verify | Follow the verification
  block:
    - name: verify | Wait until Hermes serves, and has written to the store and searched it
      hermes_ops.statedb.statedb_incident_info:
        incidents: "{{ _statedb_incidents }}"
        wait_for: verify
        show_progress: true
  rescue:
    - name: verify | Go on to the report, which says why
      ansible.builtin.meta: noop

- name: verify | Gather what the report needs
  vars:
    _statedb_defer_failures: true
  block:
    # Where the first call waited for the end, it has the result already.
    - name: verify | Collect the result from the host
      hermes_ops.statedb.statedb_follow:
        errand: "{{ _statedb_launched.errand }}"
        show_progress: true
      register: _statedb_collected
      changed_when: false
      when: _statedb_launched.errand is defined

    - name: verify | Check the handles again
      hermes_ops.statedb.statedb_fd_check:
        path: "{{ _statedb_incident.path }}"
      loop: "{{ _statedb_incidents if _statedb_is_reachable else [] }}"
      loop_control:
        loop_var: _statedb_incident
        label: "{{ _statedb_incident.incident | to_json }}"
      register: _statedb_handles
      ignore_unreachable: true

    # The new store passed every check of a full probe before the swap.
    - name: verify | Give each store a quick probe
      hermes_ops.statedb.statedb_probe:
        path: "{{ _statedb_incident.path }}"
        hermes_user: "{{ _statedb_incident.hermes_user }}"
        hermes_python: "{{ _statedb_incident.hermes_python }}"
        snapshot_dir: "{{ statedb_snapshot_dir }}"
        work_dir: "{{ statedb_work_dir }}"
        depth: quick
      loop: "{{ _statedb_incidents if _statedb_is_reachable else [] }}"
      loop_control:
        loop_var: _statedb_incident
        label: "{{ _statedb_incident.incident | to_json }}"
      register: _statedb_probes
      ignore_unreachable: true
