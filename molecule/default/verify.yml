---
# These run first, so that the checks below also catch a restart or a change that they cause.
- name: Report on health
  ansible.builtin.import_playbook: hermes_ops.statedb.health

- name: Take snapshots
  ansible.builtin.import_playbook: hermes_ops.statedb.snapshot

- name: Prove that nothing was lost and that Hermes serves
  hosts: hermes
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
    - ../shared/vars/admin.yml
    - vars/plan.yml
  tasks:
    - name: Check the host
      ansible.builtin.import_tasks: ../shared/tasks/check.yml
      vars:
        testbed_checks: "{{ testbed_host.checks + ['snapshot_taken'] }}"

    - name: Check the hooks
      ansible.builtin.import_tasks: ../shared/tasks/check_hooks.yml

- name: Prove that the workstation has its reports
  hosts: hermes
  gather_facts: false
  vars_files:
    - vars/plan.yml
  tasks:
    - name: Read them
      ansible.builtin.assert:
        that:
          - testbed_fleet.stores | selectattr('host', '==', inventory_hostname) | selectattr('verdict', '==', 'healthy')
            | map(attribute='profile') | sort == testbed_plan[inventory_hostname].damage | sort
          - query('ansible.builtin.fileglob', statedb_report_dir ~ '/' ~ inventory_hostname ~ '/*') | length
            == 3 * testbed_plan[inventory_hostname].damage.values() | reject('==', 'none') | length
        quiet: true
      vars:
        testbed_fleet: "{{ lookup('ansible.builtin.file', statedb_report_dir ~ '/health.json') | from_json }}"
