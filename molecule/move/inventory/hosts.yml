---
hermes:
  hosts:
    old-host:
      ansible_port: 22171
      ansible_user: ops
    new-host:
      ansible_port: 22172
      ansible_user: ops
      testbed_without_home: true
      # A unit that is not running, and is not Hermes itself, has to be named.
      statedb_services: [hermes-writer]
  vars:
    ansible_host: 127.0.0.1
    ansible_ssh_private_key_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/operator"
    ansible_ssh_extra_args: -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes
    # All that a move writes on the workstation goes here.
    testbed_workstation: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/workstation"
    statedb_alerts:
      - type: webhook
        url: http://127.0.0.1:18099/hook
    statedb_disk_reserve: 50MB
    statedb_settle_seconds: 1
    statedb_report_dir: "{{ testbed_workstation }}/reports"
