---
# This changes nothing on the host.
- name: Find the conversations that are to be erased
  tags: [statedb_recovery, statedb_plan]
  vars:
    _statedb_defer_failures: true
  block:
    - name: Check the variables
      ansible.builtin.import_tasks: preflight.yml

    - name: Discover the stores
      ansible.builtin.import_role:
        name: hermes_ops.statedb.common
        tasks_from: discover
        rolespec_validate: false

    - name: choose_erased | Look for them and their parts, in the store and its backups
      hermes_ops.statedb.statedb_erase:
        step: choose
        path: "{{ _statedb_stores[0].home }}"
        hermes_user: "{{ _statedb_stores[0].user }}"
        hermes_python: "{{ _statedb_stores[0].hermes_python }}"
        sessions: "{{ statedb_sessions or [] }}"
        confirm: "{{ statedb_confirm or [] }}"
        erase_unknown: "{{ statedb_erase_unknown }}"
        host_name: "{{ inventory_hostname }}"
        snapshot_dir: "{{ statedb_snapshot_dir }}"
        work_dir: "{{ statedb_work_dir }}"
        offsite: "{{ _statedb_offsite }}"
        command: "{{ _statedb_checked.again }}"
        show_progress: true
      become: "{{ _statedb_become }}"
      vars:
        ansible_become_user: "{{ _statedb_become_user }}"
      register: _statedb_chosen
      when: _statedb_stores | length == 1

    - name: choose_erased | Show what is to be erased
      hermes_ops.statedb.statedb_report:
        of: erasure_plan
        checked: "{{ _statedb_checked }}"
        results:
          as_login: "{{ _statedb_as_login }}"
          as_root: "{{ _statedb_as_root }}"
          chosen: "{{ _statedb_chosen }}"
      register: _statedb_report

    - name: choose_erased | Keep the store, and leave statedb_results
      ansible.builtin.set_fact:
        statedb_results: "{{ _statedb_report.stores }}"
        _statedb_erased_from: "{{ _statedb_stores | first | default(none) }}"

    - name: choose_erased | Fail the host if the erasure is refused
      ansible.builtin.fail:
        msg: "{{ _statedb_report.failure }}"
      when: _statedb_report.failure is not none
