---
__statedb_needed_root: "{{ __statedb_as_root.stores is defined }}"
__statedb_found: "{{ __statedb_as_root if __statedb_needed_root else __statedb_as_login }}"
__statedb_to_recover: "{{ __statedb_found.stores | selectattr('action', '==', 'recover') }}"
__statedb_no_store: Hermes has not made a store here yet.

__statedb_command: "{{ statedb_playbook_command }} hermes_ops.statedb.recover --limit {{ inventory_hostname | quote }}"
__statedb_alerts: "{{ [statedb_alerts] if statedb_alerts is mapping else statedb_alerts or [] }}"
# Of the store that a loop is at.
__statedb_snapshot_folder: "{{ [statedb_snapshot_dir, item.user, item.profile] | path_join if statedb_snapshot_dir else none }}"

# Of the store in hand. A result without an outcome is a lost connection or a wrong option.
__statedb_installs: "{{ __statedb_prepared.outcome | default('') == 'ready' and not ansible_check_mode }}"
__statedb_result: "{{ __statedb_installed if __statedb_installs else __statedb_prepared }}"
__statedb_outcome: "{{ __statedb_result.outcome | default('failed' if __statedb_installs else 'refused') }}"
__statedb_report_file: "{{ statedb_report_dir }}/{{ inventory_hostname }}/{{ __statedb_result.incident | basename }}.json"
__statedb_report_line: "{{ ['Report on this workstation: ' ~ __statedb_report_file] if __statedb_result.incident is defined else [] }}"
