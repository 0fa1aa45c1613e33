---
- name: remove | Remove each user's old copies, from the workstation
  hermes_ops.statedb.statedb_expire:
    offsite: "{{ statedb_offsite | combine(statedb_offsite_maintenance, {'host': inventory_hostname}) | to_json }}"
    user: "{{ _statedb_user }}"
    keep: "{{ statedb_offsite_keep }}"
  delegate_to: localhost
  vars:
    ansible_become: false
  loop: &users "{{ statedb_results | map(attribute='user') | select | unique }}"
  loop_control:
    loop_var: _statedb_user
  when: _statedb_checked.expires_from | default('') == 'workstation'
  register: _statedb_expired

# The workstation cannot reach such a folder, and the host could empty it anyway.
- name: remove | Do that on the host, if the repository is a folder there
  hermes_ops.statedb.statedb_expire:
    offsite: "{{ _statedb_offsite }}"
    user: "{{ _statedb_user }}"
    as_user: true
    keep: "{{ statedb_offsite_keep }}"
  become: "{{ _statedb_become }}"
  vars:
    ansible_become_user: "{{ _statedb_become_user }}"
  loop: *users
  loop_control:
    loop_var: _statedb_user
  when: _statedb_checked.expires_from | default('') == 'host'
  register: _statedb_expired_there

- name: remove | Show what was removed
  hermes_ops.statedb.statedb_report:
    of: expiries
    checked: "{{ _statedb_checked }}"
    results:
      expired: "{{ _statedb_expired }}"
      expired_there: "{{ _statedb_expired_there }}"
  register: _statedb_report

- name: remove | Fail the host if its old copies could not be removed
  ansible.builtin.fail:
    msg: "{{ _statedb_report.failure }}"
  when: _statedb_report.failure is not none
