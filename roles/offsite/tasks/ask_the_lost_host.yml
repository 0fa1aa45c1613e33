---
# A host whose uploads have stopped may still run its gateway, or start it at its next boot.
- name: ask_the_lost_host | Refuse if the inventory still has the lost host, and it answers
  vars:
    _statedb_lost_host: "{{ statedb_rebuild_from | default('', true) | string | trim | regex_replace('^[^@/]+@|:[/~].*$', '') }}"
    _statedb_confirmed: "{{ [statedb_confirm or []] | flatten | join(',') | split(',') | map('trim') }}"
  when:
    - _statedb_lost_host in groups['all']
    - _statedb_lost_host != inventory_hostname
    - _statedb_confirmed | intersect([inventory_hostname, _statedb_lost_host]) | length == 0
  block:
    - name: ask_the_lost_host | See whether it answers
      ansible.builtin.raw: "true"
      delegate_to: "{{ _statedb_lost_host if _statedb_lost_host in groups['all'] else inventory_hostname }}"
      become: false
      check_mode: false
      changed_when: false
      failed_when: false
      ignore_unreachable: true
      register: _statedb_lost_host_said

    - name: ask_the_lost_host | Refuse
      ansible.builtin.fail:
        msg: >-
          {{ _statedb_lost_host }} still answers, and two gateways must not answer for one bot. Nothing was changed.
          Run hermes_ops.statedb.move instead, which loses no message and keeps the old gateway off. If there is nothing
          left to move, disable Hermes' services on {{ _statedb_lost_host }}, since they would start at its next boot,
          and add -e statedb_confirm={{ inventory_hostname | quote }}.
      when: _statedb_lost_host_said is not unreachable
