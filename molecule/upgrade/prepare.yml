---
# The hosts have no network. The two releases need the same packages, which the image has, so their own wheels are enough.
- name: Put both releases in reach of the hosts
  hosts: hermes
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  vars:
    testbed_wheels: "{{ playbook_dir | dirname | dirname }}/.cache/wheels"
  tasks:
    - name: Download them # noqa: run-once[task]
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python | quote }} -m pip download --quiet --no-deps --dest={{ testbed_wheels | quote }} hermes-agent=={{ item }}"
        creates: "{{ testbed_wheels }}/hermes_agent-{{ item }}-py3-none-any.whl"
      loop: [0.18.2, 0.19.0]
      delegate_to: localhost
      run_once: true

    - name: Copy them into the container
      ansible.builtin.command:
        argv: [podman, --runtime=runc, cp, "{{ testbed_wheels }}", "{{ testbed_container }}:/opt/wheels"]
      delegate_to: localhost
      changed_when: true

    - name: Remove the reports of an earlier run
      ansible.builtin.file:
        path: "{{ statedb_report_dir }}/{{ inventory_hostname }}"
        state: absent
      delegate_to: localhost

    - name: Wait for the boot
      ansible.builtin.wait_for_connection:
        timeout: 60

- name: Install the older release
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: upgraded_host
    testbed_steps: {upgraded-first: [install_the_older], upgraded-second: [install_the_older]}

- name: Let it fill a store, and serve
  ansible.builtin.import_playbook: ../shared/prepare.yml

- name: Give it a cron job and a memory
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_script: upgraded_host
    testbed_steps: {upgraded-first: [furnish, is_older], upgraded-second: [furnish, is_older]}
