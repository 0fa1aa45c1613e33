---
- name: Bring the reports to the workstation
  when: __statedb_reported | length > 0
  delegate_to: localhost
  ignore_unreachable: true
  vars:
    ansible_become: false
    # Ansible is using this folder already, so it works even for a user without a home.
    ansible_remote_tmp: "{{ lookup('ansible.builtin.config', 'DEFAULT_LOCAL_TMP') }}"
  block:
    - name: Make the folder for reports
      ansible.builtin.file:
        path: "{{ __statedb_reports }}"
        state: directory
        mode: "0700"

    - name: Save the report
      ansible.builtin.copy:
        content: "{{ item.report | to_nice_json }}\n"
        dest: "{{ __statedb_reports }}/{{ item.incident | basename }}.json"
        mode: "0600"
      loop: "{{ __statedb_reported }}"
      loop_control:
        label: "{{ __statedb_reports }}/{{ item.incident | basename }}.json"
  rescue:
    - name: Go on without the workstation's copy
      ansible.builtin.debug:
        msg: The report could not be saved here, and is on the host only. Check statedb_report_dir.
