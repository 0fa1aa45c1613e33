---
# Runs statedb_upgrade_command while Hermes is stopped, and verifies the new Hermes. A host on which that fails goes back
# with statedb_downgrade_command, and halts the fleet. With statedb_go_back, it takes the last upgrade back.
- name: Find the hosts
  ansible.builtin.import_playbook: _hosts.yml

# A host that is refused here stays out of the next play, so the one that goes first is really upgraded.
- name: Probe every Hermes home and plan
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Probe every Hermes home and plan
      ansible.builtin.import_role:
        name: hermes_ops.statedb.upgrade
        tasks_from: plan
        rolespec_validate: false

- name: Upgrade one host, then the others in batches
  # The intersection keeps the inventory's order; naming a group that does not exist would warn.
  hosts: "{{ [statedb_hosts | default('hermes'), '&statedb_needs_work'] | flatten if 'statedb_needs_work' in groups else '!all' }}"
  gather_facts: false
  serial:
    - 1
    - "{{ statedb_batch | default('25%') }}"
  max_fail_percentage: 0
  tasks:
    - name: Upgrade Hermes
      ansible.builtin.import_role:
        name: hermes_ops.statedb.upgrade
        tasks_from: work
        rolespec_validate: false

- name: Report what was refused
  hosts: "{{ statedb_hosts | default('hermes') }}"
  gather_facts: false
  tasks:
    - name: Conclude
      ansible.builtin.import_role:
        name: hermes_ops.statedb.upgrade
        tasks_from: conclude
        rolespec_validate: false
