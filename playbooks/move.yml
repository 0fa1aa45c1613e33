---
# Moves a Hermes home, with its backups and watchdogs, from statedb_move_from to statedb_move_to. The two gateways never
# run at once. If the new host fails, the old one serves again. The old home is left as it is.
- name: Move the Hermes home
  # If the two are not both there, any host can carry the failure. Nothing connects to it.
  hosts: "{{ _move_pair if _move_pair | difference(ansible_play_hosts_all + ['localhost']) | length == 0 else 'all,localhost' }}"
  gather_facts: false
  strategy: linear
  vars:
    _move_pair: ["{{ statedb_move_from | default(none) or '' }}", "{{ statedb_move_to | default(none) or '' }}"]
  tasks:
    - name: Move the Hermes home
      ansible.builtin.import_role:
        name: hermes_ops.statedb.move
        rolespec_validate: false

- name: Roll out the watchdogs on the new host
  hosts: "{{ statedb_move_to | default(none) or '!all' }}"
  gather_facts: false
  tasks:
    - name: Roll out the watchdogs, unless they have the old host's settings
      ansible.builtin.import_role:
        name: hermes_ops.statedb.watchdog
        rolespec_validate: false
      when: not ansible_check_mode and _statedb_move_protected is skipped
