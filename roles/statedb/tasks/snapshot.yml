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
    dest: "{{ __statedb_snapshot_folder }}"
  become: "{{ true if __statedb_needed_root else omit }}"
  become_user: "{{ 'root' if __statedb_needed_root else omit }}"
  loop: "{{ __statedb_found.stores }}"
  loop_control:
    label: "{{ item.path }}"
  register: __statedb_snapshots
  failed_when: false

# Also where no new one could be taken: that is when the old ones matter.
- name: Pull the snapshots to the workstation
  hermes_ops.statedb.statedb_pull:
    path: "{{ item.home }}"
    hermes_user: "{{ item.user }}"
    hermes_python: "{{ item.hermes_python }}"
    src: "{{ __statedb_snapshot_folder }}"
    dest: "{{ [statedb_pull_dir, inventory_hostname, item.label, item.profile] | path_join }}"
    keep: "{{ statedb_pull_keep }}"
  become: "{{ true if __statedb_needed_root else omit }}"
  become_user: "{{ 'root' if __statedb_needed_root else omit }}"
  loop: "{{ __statedb_found.stores if statedb_pull_dir else [] }}"
  register: __statedb_pulls
  # At -vvv Ansible would print the snapshots themselves.
  no_log: true
  failed_when: false

- name: Snapshots
  ansible.builtin.debug:
    msg: "{{ (__statedb_snapshots.results + __statedb_pulls.results) | selectattr('summary', 'defined') | map(attribute='summary') }}"

- name: Fail for the stores that have no new snapshot
  ansible.builtin.import_tasks: fail_for.yml
  vars:
    __statedb_results: "{{ __statedb_snapshots.results + __statedb_pulls.results }}"
