---
- name: report | Show how it ended, and save the report
  hermes_ops.statedb.statedb_report:
    of: upgrade
    checked: "{{ _statedb_settings }}"
    results:
      plan: "{{ _statedb_plan }}"
      pinned: "{{ _statedb_pinned }}"
      withdrawn: "{{ _statedb_withdrawn }}"
      launched: "{{ _statedb_launched }}"
      collected: "{{ _statedb_collected }}"
  register: _statedb_ending

- name: report | Leave statedb_results
  ansible.builtin.set_fact:
    statedb_results: "{{ _statedb_ending.stores }}"

- name: report | Note that this host is done
  ansible.builtin.group_by:
    key: statedb_upgrade_done
  changed_when: false
  when: _statedb_ending.failure is none
