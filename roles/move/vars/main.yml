---
_statedb_is_old: "{{ inventory_hostname == statedb_move_from }}"
_statedb_other_host: "{{ statedb_move_to if _statedb_is_old else statedb_move_from }}"

# What each host has answered so far, by the names of the steps and in their order. A step's answer is in _statedb_move_NAME.
_statedb_move_steps: [found, prepared, copied, tried, caught_up, before_stop, stopped, sent_last, released, started,
                      withdrawn, finished, resumed, returned, merged, protected, after_start]
_statedb_move_names: "{{ _statedb_move_steps | map('regex_replace', '^', '_statedb_move_') }}"
_statedb_of_old: "{{ _statedb_move_names | map('extract', hostvars[statedb_move_from]) }}"
_statedb_of_new: "{{ _statedb_move_names | map('extract', hostvars[statedb_move_to]) }}"

# How far each host has come.
_statedb_old_standing: "{{ _statedb_of_old | selectattr('standing', 'defined') | map(attribute='standing') | combine }}"
_statedb_new_standing: "{{ _statedb_of_new | selectattr('standing', 'defined') | map(attribute='standing') | combine }}"

_statedb_goes_on: "{{ (_statedb_of_old + _statedb_of_new) | selectattr('msg', 'defined') | length == 0 }}"
# An earlier run has come so far that the new host may have started.
_statedb_was_handed_over: >-
  {{ hostvars[statedb_move_from]._statedb_move_found.standing.state in ['released', 'resuming', 'merging', 'moved'] }}
_statedb_has_moved: >-
  {{ _statedb_new_standing.state in ['serving', 'settled'] and _statedb_old_standing.released is not none
     and _statedb_new_standing.released == _statedb_old_standing.released }}
