---
# The home, once its point is pinned. It is empty after a refusal.
_statedb_upgrades: "{{ [_statedb_pinned.to_install] if _statedb_pinned.to_install is defined else [] }}"

# The host may yet refuse just before the stop.
_statedb_is_under_way: "{{ _statedb_launched is changed }}"

_statedb_untouched: "{{ ansible_play_hosts_all | reject('in', groups['statedb_upgrade_begun']) }}"
_statedb_unfinished: "{{ ansible_play_hosts_all | reject('in', groups['statedb_upgrade_done'] | default([])) }}"
