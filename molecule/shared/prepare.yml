---
- name: Put Hermes on the hosts, damaged as planned
  hosts: "{{ testbed_hosts | default('hermes') }}"
  gather_facts: false
  become: true
  vars_files:
    - vars/main.yml
    - vars/admin.yml
    - "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/vars/plan.yml"
  vars:
    testbed_unit_dir: "{{ '/etc/systemd/system' if testbed_host.scope == 'system' else '/home/agent/.config/systemd/user' }}"
    testbed_unit_owner: "{{ 'root' if testbed_host.scope == 'system' else 'agent' }}"
    testbed_profile_homes:
      default: "{{ testbed_home }}"
      work: "{{ testbed_home }}/profiles/work"
    testbed_all_units:
      - {name: hermes-gateway, template: gateway, profile: default}
      - {name: hermes-gateway-work, template: gateway, profile: work}
      - {name: hermes-writer, template: writer, profile: default}
    testbed_units: "{{ testbed_all_units | selectattr('profile', 'in', testbed_host.damage) }}"
  tasks:
    # Logins are refused until the boot is through.
    - name: Wait for the boot
      ansible.builtin.wait_for_connection:
        timeout: 60

    - name: Make the folder for the test bed's records
      ansible.builtin.file:
        path: "{{ testbed_records }}"
        state: directory
        owner: agent
        mode: "0755"

    - name: Record the plan
      ansible.builtin.copy:
        content: "{{ testbed_host | to_json }}"
        dest: "{{ testbed_records }}/plan.json"
        mode: "0644"

    - name: Leave a host without Hermes at that
      ansible.builtin.meta: end_host
      when: testbed_host.damage | length == 0

    - name: Have logind end a login's processes with it
      ansible.builtin.shell:
        cmd: echo KillUserProcesses=yes >> /etc/systemd/logind.conf && systemctl restart systemd-logind
      changed_when: true
      when: testbed_host.kills_at_logout | default(false)

    - name: Make the folders
      ansible.builtin.file:
        path: "{{ item.path }}"
        state: directory
        owner: "{{ item.owner }}"
        group: "{{ item.owner }}"
        mode: "{{ item.mode }}"
      loop:
        - {path: "{{ testbed_home }}", owner: agent, mode: "0700"}
        - {path: "{{ testbed_unit_dir }}/hermes-.service.d", owner: "{{ testbed_unit_owner }}", mode: "0755"}
      when: item.path != testbed_home or testbed_without_home is undefined

    - name: Fill and damage the stores
      become: true
      become_user: agent
      ansible.builtin.command:
        argv:
          - "{{ testbed_python }}"
          - -m
          - testbed.host_home
          - --home={{ testbed_profile_homes[item.key] }}
          - --original={{ testbed_records }}/{{ item.key }}.db
          - --damage={{ item.value }}
          - --messages={{ testbed_host.messages | default(400) }}
        chdir: "{{ testbed_scripts | dirname }}"
        creates: "{{ testbed_records }}/{{ item.key }}.db"
      environment:
        AWS_EC2_METADATA_DISABLED: "true"
        STATEDB_TEST_HERMES_PYTHON: "{{ testbed_python }}"
      loop: "{{ testbed_host.damage | dict2items }}"
      when: testbed_without_home is undefined

    - name: Start the fake model and IRC server
      ansible.builtin.command:
        cmd: systemd-run --unit=fake-services --uid=nobody /usr/bin/python3 {{ testbed_scripts }}/fake_services.py
        creates: /run/systemd/transient/fake-services.service

    - name: Install the units
      ansible.builtin.template:
        src: "{{ item.template }}.service.j2"
        dest: "{{ testbed_unit_dir }}/{{ item.name }}.service"
        owner: "{{ testbed_unit_owner }}"
        mode: "0644"
      loop: "{{ testbed_units }}"

    - name: Have the units record their starts
      ansible.builtin.template:
        src: starts.conf.j2
        dest: "{{ testbed_unit_dir }}/hermes-.service.d/starts.conf"
        mode: "0644"

    - name: Leave a new host at that
      ansible.builtin.meta: end_host
      when: testbed_without_home is defined

    - name: Start the units
      become: true
      become_user: "{{ testbed_unit_owner }}"
      ansible.builtin.systemd_service:
        name: "{{ item.name }}"
        scope: "{{ testbed_host.scope }}"
        enabled: true
        state: started
      loop: "{{ testbed_units }}"

    - name: Hold the store from a login session, as someone's open terminal would
      become: true
      become_user: agent
      ansible.builtin.command:
        cmd: "{{ testbed_python }} {{ testbed_scripts }}/writer.py --acks {{ testbed_records }}/terminal-acks --session terminal --interval 5"
      async: 3600
      poll: 0
      changed_when: true
      when: testbed_host.foreign_holder | default(false)

    - name: Wait until it has the store open
      ansible.builtin.wait_for:
        path: "{{ testbed_records }}/terminal-acks"
        search_regex: ack
        timeout: 60
      when: testbed_host.foreign_holder | default(false)

    - name: Record how the host stands once Hermes is up
      ansible.builtin.import_tasks: tasks/check.yml
      vars:
        testbed_checks: [baseline]

    - name: Use up the disk
      when: "'free_megabytes' in testbed_host"
      block:
        - name: Measure the free space
          ansible.builtin.command: df --output=avail --block-size=1M {{ testbed_home }}
          register: testbed_free
          changed_when: false

        - name: Take all but a little of it
          ansible.builtin.command:
            cmd: fallocate --length {{ testbed_free.stdout_lines[-1] | int - testbed_host.free_megabytes }}M {{ testbed_home }}/ballast
            creates: "{{ testbed_home }}/ballast"
