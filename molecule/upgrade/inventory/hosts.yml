---
hermes:
  hosts:
    upgraded-first:
      ansible_port: 22161
      ansible_user: ops
      statedb_pre_stop_tasks: ../../shared/hooks/pre_stop.yml
      statedb_post_start_tasks: ../../shared/hooks/post_start.yml
    # This login has no way to become root.
    upgraded-second:
      ansible_port: 22162
      ansible_user: agent
  vars:
    ansible_host: 127.0.0.1
    ansible_ssh_private_key_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/operator"
    ansible_ssh_extra_args: -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes
    testbed_pip: /opt/hermes/bin/pip install --quiet --no-compile --no-index --find-links=/opt/wheels
    statedb_upgrade_command: "{{ testbed_pip }} hermes-agent==0.19.0"
    statedb_downgrade_command: "{{ testbed_pip }} hermes-agent==0.18.2"
    statedb_settle_seconds: 3
    statedb_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/reports"
