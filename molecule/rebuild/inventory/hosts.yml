---
hermes:
  hosts:
    mortal:
      ansible_port: 22131
      ansible_user: ops
    neighbour:
      ansible_port: 22132
      ansible_user: ops
      # It only has to hold secrets, so its Hermes never runs.
      testbed_without_home: true
      statedb_offsite_every: 5m
  vars:
    ansible_host: 127.0.0.1
    ansible_ssh_private_key_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/operator"
    ansible_ssh_extra_args: -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes
    testbed_server: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/server"
    testbed_server_pid: "{{ testbed_server }}/{{ inventory_hostname }}.pid"
    statedb_offsite:
      repository: rest:http://uploader:s3cr3t-login@127.0.0.1:18100/
      password: s3cr3t-password
    # The workstation reaches the server's own folder.
    statedb_offsite_maintenance:
      repository: "{{ testbed_server }}/data"
    statedb_offsite_every: 1m
    statedb_offsite_keep: 1s
    statedb_disk_reserve: 50MB
    statedb_settle_seconds: 1
    statedb_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/reports"
