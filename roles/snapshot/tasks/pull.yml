---
# Also where no new snapshot could be taken: that is when the old ones matter.
- name: pull | Copy the full snapshots to the workstation
  hermes_ops.statedb.statedb_pull:
    path: "{{ _statedb_store.home }}"
    hermes_user: "{{ _statedb_store.user }}"
    hermes_python: "{{ _statedb_store.hermes_python }}"
    snapshot_dir: "{{ statedb_snapshot_dir }}"
    dest: "{{ statedb_pull_dir }}/{{ inventory_hostname }}"
    subfolders: ["{{ _statedb_store.label }}", "{{ _statedb_store.profile }}"]
    keep: "{{ statedb_pull_keep }}"
  loop: "{{ _statedb_stores if statedb_pull_dir else [] }}"
  loop_control:
    loop_var: _statedb_store
  register: _statedb_pulled
  # At -vvv Ansible would print the pieces, which are conversations.
  no_log: true
