---
- name: plan | Check the variables
  hermes_ops.statedb.statedb_preflight:
    role: move
  register: _statedb_checked

- name: plan | Fail the host if they are wrong
  ansible.builtin.fail:
    msg: "{{ _statedb_checked.msg }}"
  when: _statedb_checked.msg is defined

- name: plan | Begin with no answers
  ansible.builtin.set_fact:
    _statedb_move_found: {}
    _statedb_move_prepared: {}
    _statedb_move_copied: {}
    _statedb_move_tried: {}
    _statedb_move_caught_up: {}
    _statedb_move_before_stop: {}
    _statedb_move_stopped: {}
    _statedb_move_sent_last: {}
    _statedb_move_released: {}
    _statedb_move_started: {}
    _statedb_move_withdrawn: {}
    _statedb_move_finished: {}
    _statedb_move_resumed: {}
    _statedb_move_returned: {}
    _statedb_move_merged: {}
    _statedb_move_protected: {}
    _statedb_move_after_start: {}

- name: plan | Find the home on the old host, and check it
  hermes_ops.statedb.statedb_move: &plan_old
    step: plan_old
  register: _statedb_old_as_login
  when: _statedb_is_old and ansible_play_batch | length == 2

- name: plan | Do that again as root on the old host, if the login user is not enough
  hermes_ops.statedb.statedb_move: *plan_old
  become: true
  vars:
    ansible_become_user: root
  register: _statedb_old_as_root
  when: _statedb_old_as_login.needs_root | default(false) and _statedb_may_use_root

- name: plan | Keep the old host's answer
  ansible.builtin.set_fact:
    _statedb_as_login: "{{ _statedb_old_as_login }}"
    _statedb_as_root: "{{ _statedb_old_as_root }}"
    _statedb_move_found: "{{ _statedb_old_as_root if _statedb_old_as_root.stores is defined else _statedb_old_as_login }}"
  when: _statedb_is_old

- name: plan | Find its place on the new host, and check that
  hermes_ops.statedb.statedb_move: &plan_new
    step: plan_new
    other: "{{ _statedb_old_standing }}"
  register: _statedb_new_as_login
  when: not _statedb_is_old and ansible_play_batch | length == 2 and _statedb_old_standing | length > 0

- name: plan | Do that again as root on the new host, if the login user is not enough
  hermes_ops.statedb.statedb_move: *plan_new
  become: true
  vars:
    ansible_become_user: root
  register: _statedb_new_as_root
  when: _statedb_new_as_login.needs_root | default(false) and _statedb_may_use_root

- name: plan | Keep the new host's answer
  ansible.builtin.set_fact:
    _statedb_as_login: "{{ _statedb_new_as_login }}"
    _statedb_as_root: "{{ _statedb_new_as_root }}"
    _statedb_move_found: "{{ _statedb_new_as_root if _statedb_new_as_root.stores is defined else _statedb_new_as_login }}"
  when: not _statedb_is_old

- name: plan | Start Hermes again if an earlier run has stopped it, and the new host is not fit
  hermes_ops.statedb.statedb_move:
    step: resume
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  register: _statedb_move_resumed
  when:
    - _statedb_is_old and not ansible_check_mode and ansible_play_batch | length == 2
    - _statedb_old_standing.state | default('copying') not in ['copying', 'moved'] and _statedb_new_standing | length == 0

- name: plan | Show what would move
  hermes_ops.statedb.statedb_report:
    of: move_plan
    checked: "{{ _statedb_checked }}"
    results:
      as_login: "{{ _statedb_as_login }}"
      as_root: "{{ _statedb_as_root }}"
      resumed: "{{ _statedb_move_resumed }}"
      own: "{{ _statedb_move_found }}"
      other: "{{ hostvars[_statedb_other_host]._statedb_move_found | default({}) }}"
  register: _statedb_report

- name: plan | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

- name: plan | Fail both hosts if the home cannot move
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
