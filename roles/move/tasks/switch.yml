---
- name: switch | Work as the user who made the plan
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  block:
    - name: switch | Stop Hermes on the old host, and keep it from starting
      hermes_ops.statedb.statedb_move:
        step: stop
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_stopped
      when: _statedb_is_old and not _statedb_was_handed_over and _statedb_goes_on

    - name: switch | Copy the last changes
      hermes_ops.statedb.statedb_move:
        step: copy
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_sent_last
      when: not _statedb_was_handed_over and _statedb_goes_on
      no_log: true

    - name: switch | Have the old host give up the home
      hermes_ops.statedb.statedb_move:
        step: release
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_released
      when: _statedb_is_old and not _statedb_was_handed_over and _statedb_goes_on

    - name: switch | Put the home in place on the new host, start Hermes, and check that it serves
      hermes_ops.statedb.statedb_move:
        step: start
        other: "{{ _statedb_old_standing }}"
      register: _statedb_move_started
      when: not _statedb_is_old and _statedb_goes_on
