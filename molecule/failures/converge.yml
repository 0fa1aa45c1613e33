---
- name: Run recover.yml as an operator would, on hosts where it must fail
  hosts: hermes
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
    - vars/plan.yml
  tasks:
    - name: Run the playbook on this host alone
      ansible.builtin.command:
        argv:
          - ansible-playbook
          - --inventory={{ playbook_dir }}/inventory
          - --limit={{ inventory_hostname }}
          - hermes_ops.statedb.recover
      environment:
        ANSIBLE_FORCE_COLOR: "false"
      delegate_to: localhost
      register: testbed_run
      changed_when: true
      failed_when: false

    - name: Expect a failure that says why
      ansible.builtin.assert:
        that:
          - testbed_run.rc != 0
          # Long messages come folded over several lines.
          - testbed_host.message in (testbed_run.stdout ~ testbed_run.stderr).split() | join(" ")
        fail_msg: "{{ ['Exit status ' ~ testbed_run.rc] + testbed_run.stdout_lines + testbed_run.stderr_lines }}"
        quiet: true
