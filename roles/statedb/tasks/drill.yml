---
- name: Find the stores
  ansible.builtin.import_tasks: discover.yml
  vars:
    __statedb_examine: none

- name: Restore the newest snapshots, and try Hermes on them
  hermes_ops.statedb.statedb_drill:
    path: "{{ item.home }}"
    hermes_user: "{{ item.user }}"
    hermes_python: "{{ item.hermes_python }}"
    src: "{{ __statedb_snapshot_folder }}"
  become: "{{ true if __statedb_needed_root else omit }}"
  become_user: "{{ 'root' if __statedb_needed_root else omit }}"
  loop: "{{ __statedb_found.stores }}"
  loop_control:
    label: "{{ item.path }}"
  register: __statedb_drills
  failed_when: false

- name: Drills
  ansible.builtin.debug:
    msg: "{{ __statedb_drills.results | selectattr('summary', 'defined') | map(attribute='summary') | flatten }}"

- name: Fail for the stores whose snapshots are not proven
  ansible.builtin.import_tasks: fail_for.yml
  vars:
    __statedb_results: "{{ __statedb_drills.results }}"
