---
- name: Find the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: none

- name: Take a snapshot of each store
  hermes_ops.statedb.statedb_snapshot:
    path: "{{ item.home }}"
    hermes_user: "{{ item.user }}"
    hermes_python: "{{ item.hermes_python }}"
    dest: "{{ [statedb_snapshot_dir, item.user, item.profile] | path_join if statedb_snapshot_dir else omit }}"
  become: "{{ true if __statedb_needed_root else omit }}"
  become_user: "{{ 'root' if __statedb_needed_root else omit }}"
  loop: "{{ __statedb_found.stores }}"
  loop_control:
    label: "{{ item.path }}"
  register: __statedb_snapshots
  # One damaged profile must not hide the others' snapshots; the host fails below.
  failed_when: false

- name: Snapshots
  ansible.builtin.debug:
    msg: "{{ __statedb_snapshots.results | selectattr('summary', 'defined') | map(attribute='summary') }}"

- name: Fail for the stores that have no new snapshot
  ansible.builtin.fail:
    msg: "{{ __statedb_missed | join(' ') }}"
  vars:
    __statedb_missed: "{{ __statedb_snapshots.results | rejectattr('summary', 'defined') | map(attribute='msg') + __statedb_found.not_checked }}"
  when: __statedb_missed | length > 0
