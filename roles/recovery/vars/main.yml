---
# An erasure has found its conversations with all their parts, and has been confirmed, before the plan.
_statedb_is_chosen: "{{ statedb_operation == 'erase' and _statedb_chosen.sessions is defined }}"
_statedb_sessions: "{{ _statedb_chosen.sessions if _statedb_is_chosen else statedb_sessions or [] }}"

# The stores whose new file is built and verified.
_statedb_ready: "{{ _statedb_prepared.results | selectattr('to_install', 'defined') }}"
_statedb_incidents: "{{ _statedb_ready | map(attribute='to_install') }}"

# Preparing first finishes what an earlier run left. If that has failed, nothing more is stopped.
_statedb_outcomes: "{{ _statedb_prepared.results | selectattr('_statedb_store.has_sessions')
                       | map(attribute='outcome', default='refused') }}"
_statedb_installs: "{{ _statedb_ready | length > 0 and _statedb_outcomes is not contains('failed')
                       and _statedb_outcomes is not contains('rolled_back') }}"

# The hooks run only where there is a service to stop.
_statedb_stops_hermes: "{{ _statedb_installs and _statedb_ready | map(attribute='services') | flatten | length > 0 }}"

# The host may yet refuse just before the stop.
_statedb_has_begun: "{{ _statedb_launched is changed }}"

_statedb_is_reachable: "{{ _statedb_launched.unreachable is undefined and _statedb_collected.connection_lost is undefined }}"
