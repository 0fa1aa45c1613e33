---
- name: go_back | Work as the user who made the plan
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  block:
    - name: go_back | Stop Hermes on the new host, keep it from starting, and keep what it has stored
      hermes_ops.statedb.statedb_move:
        step: withdraw
        other: "{{ _statedb_old_standing }}"
      register: _statedb_move_withdrawn
      when: not _statedb_is_old and not _statedb_goes_on

    - name: go_back | Start Hermes on the old host again, unless it may run on the new one
      hermes_ops.statedb.statedb_move:
        step: resume
        other: "{{ hostvars[statedb_move_to]._statedb_move_withdrawn.standing | default(none) }}"
      register: _statedb_move_resumed
      when: _statedb_is_old and not _statedb_goes_on and not _statedb_has_moved

    - name: go_back | Bring the old host any store in which the new one has put messages
      hermes_ops.statedb.statedb_move:
        step: copy_back
      register: _statedb_move_returned
      when:
        - hostvars[statedb_move_to]._statedb_move_withdrawn.standing.strays | default({}) | length > 0
        - hostvars[statedb_move_from]._statedb_move_resumed.standing is defined
      no_log: true

    - name: go_back | Add those messages on the old host, which stops Hermes there once more
      hermes_ops.statedb.statedb_move:
        step: merge_back
        other: "{{ _statedb_new_standing }}"
      register: _statedb_move_merged
      when: _statedb_is_old and _statedb_move_returned.standing is defined

    - name: go_back | Note on the new host which of them are added
      hermes_ops.statedb.statedb_move:
        step: forget_merged
        other: "{{ _statedb_old_standing }}"
      when: not _statedb_is_old and _statedb_old_standing.merged | default([]) | length > 0
