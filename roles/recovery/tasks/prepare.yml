---
# A refusal, such as for a loss without consent, is printed by the report. It fails the host in conclude.yml.
# Plain files are put back by this task, and need none of those that follow.
- name: prepare | Capture each store, and build and verify the new one
  hermes_ops.statedb.statedb_incident:
    path: "{{ _statedb_store.named_path }}"
    files: "{{ _statedb_store.files }}"
    run: "{{ _statedb_store.run }}"
    extra_sources: "{{ statedb_extra_sources if statedb_extra_sources and _statedb_store.is_first else [] }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    damage: "{{ _statedb_store.damage }}"
    offsite: "{{ _statedb_offsite }}"
    show_progress: true
  loop: "{{ _statedb_plan.work }}"
  loop_control:
    loop_var: _statedb_store
    label: "{{ _statedb_store.shown }}"
  register: _statedb_prepared
