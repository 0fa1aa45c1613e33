---
# One store's trouble must not keep the others from being served. The report fails the host for it.
- name: take | Take a checked snapshot of each store
  hermes_ops.statedb.statedb_snapshot:
    path: "{{ _statedb_store.home }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
    label: "{{ statedb_snapshot_label }}"
    accept: "{{ statedb_snapshot_accept }}"
    unpin: "{{ statedb_snapshot_unpin }}"
    show_progress: true
  loop: "{{ _statedb_stores }}"
  loop_control:
    loop_var: _statedb_store
    label: "{{ _statedb_store.path | to_json(ensure_ascii=false) }}"
  register: _statedb_taken

- name: take | Probe in full the stores that did not give a clean snapshot
  hermes_ops.statedb.statedb_probe:
    path: "{{ _statedb_attempt._statedb_store.home }}"
    hermes_user: "{{ _statedb_attempt._statedb_store.user }}"
    hermes_python: "{{ _statedb_attempt._statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    work_dir: "{{ statedb_work_dir }}"
  loop: "{{ _statedb_taken.results }}"
  loop_control:
    loop_var: _statedb_attempt
    label: "{{ _statedb_attempt._statedb_store.path | to_json(ensure_ascii=false) }}"
  when: _statedb_attempt.msg is defined or _statedb_attempt.search | default('') == 'rebuilt'
  register: _statedb_probed
