---
- name: Recover the store
  # What a failure means for the fleet is decided below, once it has been reported.
  ignore_unreachable: true
  module_defaults:
    hermes_ops.statedb.statedb_incident:
      path: "{{ __statedb_store.home }}"
      hermes_user: "{{ __statedb_store.user }}"
      hermes_python: "{{ __statedb_store.hermes_python }}"
      services: "{{ statedb_services or [] }}"
      stop_command: "{{ statedb_stop_command }}"
      start_command: "{{ statedb_start_command }}"
      end_foreign_holders: "{{ statedb_end_foreign_holders }}"
      accept_loss: "{{ statedb_accept_loss }}"
      extra_sources: "{{ statedb_extra_sources or [] }}"
      settle_seconds: "{{ statedb_settle_seconds }}"
      start_timeout: "{{ statedb_start_timeout }}"
      command: "{{ __statedb_command }}"
  block:
    - name: Capture the store, then build and verify a new one while Hermes runs
      hermes_ops.statedb.statedb_incident:
      become: "{{ true if __statedb_needed_root else omit }}"
      become_user: "{{ 'root' if __statedb_needed_root else omit }}"
      register: __statedb_prepared
      failed_when: false

    - name: Stop, catch up, swap, start and verify
      hermes_ops.statedb.statedb_incident:
        incident: "{{ __statedb_prepared.incident }}"
      when: __statedb_installs
      become: "{{ true if __statedb_needed_root else omit }}"
      become_user: "{{ 'root' if __statedb_needed_root else omit }}"
      register: __statedb_installed
      failed_when: false

- name: Summary
  ansible.builtin.debug:
    msg: "{{ __statedb_result.summary | default([__statedb_result.msg]) + __statedb_report_line }}"

- name: Bring the report to the workstation
  when: __statedb_result.incident is defined
  delegate_to: localhost
  ignore_unreachable: true
  vars:
    ansible_become: false
    # Ansible is using this folder already, so it works even for a user without a home.
    ansible_remote_tmp: "{{ lookup('ansible.builtin.config', 'DEFAULT_LOCAL_TMP') }}"
  block:
    - name: Make the folder for reports
      ansible.builtin.file:
        path: "{{ __statedb_report_file | dirname }}"
        state: directory
        mode: "0700"

    - name: Save the report
      ansible.builtin.copy:
        content: "{{ __statedb_result.report | to_nice_json }}\n"
        dest: "{{ __statedb_report_file }}"
        mode: "0600"
  rescue:
    - name: Go on without the workstation's copy
      ansible.builtin.debug:
        msg: The report could not be saved here, and is on the host only. Check statedb_report_dir.

- name: Note a refusal, and go on with the fleet
  ansible.builtin.set_fact:
    __statedb_refusals: "{{ __statedb_refusals + [__statedb_result.msg] }}"
  when: __statedb_outcome == 'refused'

- name: Halt the fleet after a failure
  ansible.builtin.fail:
    msg: >-
      {{ __statedb_result.msg }}
      {{ '' if __statedb_result.outcome is defined else 'If the recovery had begun, it goes on by itself on the host.' }}
      No further host is touched until you run this again.
  when: __statedb_outcome not in ['healthy', 'ready', 'recovered', 'refused']
