---
# A step that fails does not keep the others from their work. The report tells of it, and then fails the host.
- name: Erase the conversations from the copies
  tags: [statedb_recovery]
  vars:
    _statedb_defer_failures: true
    _statedb_ids: "{{ _statedb_on_the_host.sessions | default(_statedb_chosen.sessions) }}"
  block:
    - name: clear_copies | Read the variables
      hermes_ops.statedb.statedb_preflight:
        role: recovery
      register: _statedb_settings

    - name: Work on the host
      become: "{{ _statedb_plan.become }}"
      vars:
        ansible_become_user: "{{ _statedb_plan.user }}"
      module_defaults:
        hermes_ops.statedb.statedb_erase:
          path: "{{ _statedb_erased_from.home }}"
          hermes_user: "{{ _statedb_erased_from.user }}"
          hermes_python: "{{ _statedb_erased_from.hermes_python }}"
          snapshot_dir: "{{ statedb_snapshot_dir }}"
          work_dir: "{{ statedb_work_dir }}"
          offsite: "{{ _statedb_offsite }}"
          command: "{{ _statedb_settings.again }}"
          show_progress: true
      block:
        - name: clear_copies | Clear the snapshots, increments, archives and incident folders
          hermes_ops.statedb.statedb_erase:
            step: host
            sessions: "{{ _statedb_chosen.sessions }}"
            exclude: "{{ statedb_offsite_exclude or [] }}"
            watchdog_dir: "{{ statedb_watchdog_dir }}"
          register: _statedb_on_the_host

        - name: clear_copies | Send the record of erasures off the host, and clear the copies there
          hermes_ops.statedb.statedb_erase:
            step: offsite
            sessions: "{{ _statedb_ids }}"
            only_adds: "{{ _statedb_settings.expires_from == 'workstation' }}"
          register: _statedb_off_the_host

        - name: clear_copies | Look for them in Hermes' own backups, transcripts and logs
          hermes_ops.statedb.statedb_erase:
            step: elsewhere
            sessions: "{{ _statedb_ids }}"
          register: _statedb_elsewhere

    - name: Work on the workstation
      delegate_to: localhost
      vars:
        ansible_become: false
      block:
        - name: clear_copies | Clear the copies off the host, with the login that may remove them
          hermes_ops.statedb.statedb_erase:
            step: repository
            path: "{{ _statedb_off_the_host.sent_as.home }}"
            key: "{{ _statedb_off_the_host.sent_as.key }}"
            hermes_user: "{{ _statedb_erased_from.user }}"
            sessions: "{{ _statedb_ids }}"
            offsite: "{{ statedb_offsite | combine(statedb_offsite_maintenance, {'host': inventory_hostname}) | to_json }}"
            show_progress: true
          register: _statedb_in_the_repository
          when: _statedb_settings.expires_from == 'workstation' and _statedb_off_the_host.sent_as is defined

        - name: clear_copies | Clear the pulled copies
          hermes_ops.statedb.statedb_erase:
            step: pulled
            path: "{{ _statedb_settings.pull_dir }}"
            sessions: "{{ _statedb_ids }}"
            command: "{{ _statedb_settings.again }}"
            show_progress: true
          register: _statedb_pulled
          when: _statedb_settings.pull_dir is not none

    - name: clear_copies | Show what was erased and what is left, and save the report
      hermes_ops.statedb.statedb_report:
        of: erasure
        checked: "{{ _statedb_settings }}"
        results:
          before: {stores: "{{ statedb_results }}"}
          chosen: "{{ _statedb_chosen }}"
          host: "{{ _statedb_on_the_host }}"
          offsite: "{{ _statedb_off_the_host }}"
          repository: "{{ _statedb_in_the_repository }}"
          pulled: "{{ _statedb_pulled }}"
          elsewhere: "{{ _statedb_elsewhere }}"
      register: _statedb_report

    - name: clear_copies | Leave statedb_results
      ansible.builtin.set_fact:
        statedb_results: "{{ _statedb_report.stores }}"

    - name: clear_copies | Fail the host while anything is left
      ansible.builtin.fail:
        msg: "{{ _statedb_report.failure }}"
      when: _statedb_report.failure is not none
