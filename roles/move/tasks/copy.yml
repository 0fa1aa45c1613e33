---
# Once a step has failed on either host, neither takes another.
- name: copy | Work as the user who made the plan
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  block:
    - name: copy | Keep Hermes from starting on the new host
      hermes_ops.statedb.statedb_move:
        step: prepare
      register: _statedb_move_prepared
      when: not _statedb_is_old

    - name: copy | Copy the home and its backups, while Hermes serves
      hermes_ops.statedb.statedb_move:
        step: copy
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_copied
      when: _statedb_goes_on
      no_log: true

    - name: copy | Check the copy, and try the new host's Hermes on it
      hermes_ops.statedb.statedb_move:
        step: check
      register: _statedb_move_tried
      when: not _statedb_is_old and _statedb_goes_on

    - name: copy | Copy what has changed meanwhile
      hermes_ops.statedb.statedb_move:
        step: copy
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_caught_up
      when: _statedb_goes_on
      no_log: true

- name: copy | Run your tasks
  when: _statedb_is_old and _statedb_goes_on
  block:
    - name: copy | Run statedb_pre_stop_tasks
      ansible.builtin.include_tasks:
        file: "{{ _statedb_checked.pre_stop_tasks }}"
        apply:
          tags: [always]
      when: _statedb_checked.pre_stop_tasks is not none
  rescue:
    - name: copy | Remember that they failed
      ansible.builtin.set_fact:
        _statedb_move_before_stop:
          msg: A task of statedb_pre_stop_tasks failed. Correct it, then run this again.
