---
- name: Create the hosts
  hosts: "{{ testbed_hosts | default('hermes') }}"
  gather_facts: false
  vars_files:
    - vars/main.yml
    - "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}/vars/plan.yml"
  vars:
    testbed_key: "{{ molecule_ephemeral_directory }}/operator"
    testbed_port: "{{ hostvars[inventory_hostname].ansible_port }}"
  tasks:
    - name: Make the operator's key # noqa: run-once[task]
      ansible.builtin.command:
        argv: [ssh-keygen, -q, -t, ed25519, -N, "", -f, "{{ testbed_key }}"]
        creates: "{{ testbed_key }}"
      delegate_to: localhost
      run_once: true

    - name: Start the container
      ansible.builtin.command:
        argv: "{{ podman_run + sharing + (small_home if has_small_home else []) + ['localhost/statedb-test-host'] }}"
      vars:
        has_small_home: "{{ 'free_megabytes' in testbed_host or 'small_home' in testbed_host }}"
        podman_run:
          - podman
          # crun cannot run on hybrid cgroups.
          - --runtime=runc
          - run
          - --detach
          - --replace
          - --pull=never
          - --name={{ testbed_container }}
          - --hostname={{ inventory_hostname }}
          - --systemd=always
          - --dns=none
          # Podman's defaults exceed what some machines allow.
          - --ulimit=nofile=4096:4096
          - --ulimit=nproc=4096:4096
          # Root needs the first to see other users' descriptors, and user units need the second
          # to stop. The private namespace keeps the second away from this machine's cgroups.
          - --cap-add=SYS_PTRACE,SYS_ADMIN
          - --cgroupns=private
          - --publish=127.0.0.1:{{ testbed_port }}:22
          - --volume={{ testbed_key }}.pub:/etc/ssh/operator.pub:ro
          - --volume={{ playbook_dir | dirname | dirname }}/testbed:{{ testbed_scripts }}:ro
        # See testbed/compile_cache.
        bytecode: "{{ lookup('ansible.builtin.env', 'STATEDB_TEST_BYTECODE') }}"
        sharing: "{{ shared_volumes if bytecode else [] }}"
        shared_volumes:
          - --volume={{ bytecode }}:/var/cache/test-bytecode
          - --volume={{ playbook_dir | dirname | dirname }}/testbed/compile_cache/sitecustomize.py:/etc/python3.11/sitecustomize.py:ro
        small_home:
          - --tmpfs={{ testbed_home }}:size=96m
      delegate_to: localhost
      # The first container sets up the bridge, and two at once can trip over that.
      throttle: 1
      changed_when: true

    - name: Wait for SSH
      ansible.builtin.wait_for:
        host: 127.0.0.1
        port: "{{ testbed_port }}"
        search_regex: OpenSSH
        timeout: 60
      delegate_to: localhost
