---
# Ansible runs no further play after this, so here is the last place to speak of the other hosts.
- name: halt | Fail the host, which halts the fleet, and name the hosts that were not touched
  ansible.builtin.fail:
    msg: "{{ _statedb_sentences | select | join(' ') }}"
  vars:
    _statedb_sentences:
      - "{{ _statedb_ending.failure or 'statedb_post_start_tasks failed.' }}"
      - "{{ 'The fleet is halted. Not touched: ' ~ _statedb_untouched | join(', ') ~ '.' if _statedb_untouched else '' }}"
      - >-
        {{ 'To leave out the hosts that are done, run this again with --limit ' ~ _statedb_unfinished | join(',') | quote
           if 0 < _statedb_unfinished | length < ansible_play_hosts_all | length else '' }}
  when: _statedb_ending.failure is not none or _statedb_hook_failed
