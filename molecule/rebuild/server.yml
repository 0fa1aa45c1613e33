---
# The server's data lies outside the hosts, so it outlives them. A listener on each host's loopback serves it.
- name: Start an append-only REST server
  hosts: "{{ testbed_hosts | default('hermes') }}"
  gather_facts: false
  vars_files:
    - ../shared/vars/main.yml
  tasks:
    - name: Stop the last one
      ansible.builtin.import_tasks: tasks/stop_server.yml

    - name: Start rclone
      ansible.builtin.shell:
        cmd: >-
          nsenter --net --target="$(podman inspect --format '{{ '{{.State.Pid}}' }}' {{ testbed_container }})"
          start-stop-daemon --start --background --make-pidfile --pidfile={{ testbed_server_pid | quote }}
          --exec="$(command -v rclone)" -- serve restic --config= --addr=127.0.0.1:18100 --append-only
          --cache-objects=false --user=uploader --pass=s3cr3t-login {{ testbed_server | quote }}/data
      delegate_to: localhost
      changed_when: true
