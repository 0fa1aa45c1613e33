---
__statedb_needed_root: "{{ __statedb_as_root.stores is defined }}"
__statedb_found: "{{ __statedb_as_root if __statedb_needed_root else __statedb_as_login }}"
__statedb_to_recover: "{{ __statedb_found.stores | selectattr('action', '==', 'recover') }}"
__statedb_no_store: Hermes has not made a store here yet.

__statedb_operation: "{{ 'merge' if statedb_operation == 'restore' and statedb_merge | bool else statedb_operation }}"
# YAML reads a bare date as a date or a number.
__statedb_restore_from: "{{ statedb_restore_from | string if statedb_restore_from else none }}"
__statedb_playbook: "{{ 'maintenance' if statedb_operation == 'compact' else statedb_operation }}"
__statedb_command: "{{ statedb_playbook_command }} hermes_ops.statedb.{{ __statedb_playbook }} --limit {{ inventory_hostname | quote }}"
__statedb_alerts: "{{ [statedb_alerts] if statedb_alerts is mapping else statedb_alerts or [] }}"
# Of the store that a loop is at.
__statedb_snapshot_folder: "{{ [statedb_snapshot_dir, item.user, item.profile] | path_join if statedb_snapshot_dir else none }}"

# Each store's last word. A result without an outcome is a lost connection or a wrong option.
__statedb_ready: >-
  {%- set ready = [] -%}
  {%- for each in __statedb_prepared.results if each.outcome | default('') == 'ready' and not ansible_check_mode -%}
  {%- set _ = ready.append({'path': each.item.home, 'hermes_user': each.item.user,
                            'hermes_python': each.item.hermes_python, 'incident': each.incident}) -%}
  {%- endfor -%}
  {{ ready }}
__statedb_outcomes: >-
  {%- set outcomes = [] -%}
  {%- for each in __statedb_prepared.results if each.outcome | default('') != 'ready' or ansible_check_mode -%}
  {%- set _ = outcomes.append({'outcome': 'refused', 'summary': [each.msg]} | combine(each)) -%}
  {%- endfor -%}
  {%- for each in [__statedb_installed] + __statedb_installed.others | default([]) if __statedb_ready -%}
  {%- set cut_off = each.msg ~ ' If the work had begun, it goes on by itself on the host.' -%}
  {%- set _ = outcomes.append(each if each.outcome is defined else {'outcome': 'failed', 'msg': cut_off, 'summary': [cut_off]}) -%}
  {%- endfor -%}
  {{ outcomes }}
__statedb_reported: "{{ __statedb_outcomes | selectattr('incident', 'defined') }}"
__statedb_reports: "{{ statedb_report_dir }}/{{ inventory_hostname }}"
__statedb_summary: >-
  {{ __statedb_outcomes | map(attribute='summary') | flatten
     + (['Reports on this workstation: ' ~ __statedb_reports] if __statedb_reported else []) }}
__statedb_unheard: >-
  {%- set unheard = [] -%}
  {%- for each in __statedb_found.stores | map(attribute='latest') | flatten
        if (__statedb_reports ~ '/' ~ each.incident | basename ~ '.json') is not exists -%}
  {%- set _ = unheard.append(each) -%}
  {%- endfor -%}
  {{ unheard }}
