---
- name: finish | Work as the user who made the plan
  when: _statedb_has_moved
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  block:
    - name: finish | Note on the old host that the home has moved
      hermes_ops.statedb.statedb_move:
        step: finish
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_finished
      when: _statedb_is_old

    - name: finish | Read the settings of the old host's watchdogs, if the inventory has none for the new host
      hermes_ops.statedb.statedb_move:
        step: read_jobs
      register: _statedb_move_jobs
      when: _statedb_is_old and not hostvars[statedb_move_to]._statedb_checked.watching
      no_log: true

    - name: finish | Install the watchdogs with them on the new host
      hermes_ops.statedb.statedb_move:
        step: protect
        piece: "{{ hostvars[statedb_move_from]._statedb_move_jobs.piece }}"
        playbook_command: "{{ _statedb_checked.command }}"
      register: _statedb_move_protected
      when: not _statedb_is_old and hostvars[statedb_move_from]._statedb_move_jobs.piece | default('') | length > 0
      no_log: true

- name: finish | Say how it ended, and save the report
  hermes_ops.statedb.statedb_report:
    of: move
    checked: "{{ _statedb_checked }}"
    results:
      # The answer with the watchdogs' settings has secrets, so only its failure is passed on.
      old: "{{ dict(_statedb_move_steps | zip(_statedb_of_old), jobs={'msg': _statedb_move_jobs.msg | default(none)}) }}"
      new: "{{ dict(_statedb_move_steps | zip(_statedb_of_new)) }}"
  register: _statedb_report

- name: finish | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_report.stores }}"

# This follows every run of statedb_pre_stop_tasks. statedb_results tells your tasks how the move ended.
- name: finish | Run your tasks
  when: _statedb_is_old != _statedb_has_moved and _statedb_report.has_stopped
  block:
    - name: finish | Run statedb_post_start_tasks
      ansible.builtin.include_tasks:
        file: "{{ _statedb_checked.post_start_tasks }}"
        apply:
          tags: [always]
      when: _statedb_checked.post_start_tasks is not none
  rescue:
    - name: finish | Remember that they failed
      ansible.builtin.set_fact:
        _statedb_move_after_start:
          msg: A task of statedb_post_start_tasks failed. Correct it, then run this again.

- name: finish | Fail the host if a step failed
  ansible.builtin.fail:
    msg: "{{ [_statedb_report.failure, _statedb_move_after_start.msg | default(none)] | select | join(' ') }}"
  when: _statedb_report.failure is not none or _statedb_move_after_start.msg is defined
