---
hermes:
  hosts:
    no-hermes:
      ansible_port: 22111
      ansible_user: ops
    foreign-holder:
      ansible_port: 22112
      ansible_user: ops
    small-disk:
      ansible_port: 22113
      ansible_user: ops
    no-sudo:
      ansible_port: 22114
      ansible_user: agent
    will-not-start:
      ansible_port: 22115
      ansible_user: ops
    will-not-stop:
      ansible_port: 22116
      ansible_user: ops
    disk-fills:
      ansible_port: 22117
      ansible_user: ops
    controller-dies:
      ansible_port: 22118
      ansible_user: ops
    host-dies:
      ansible_port: 22119
      ansible_user: ops
    logout-kills:
      ansible_port: 22109
      ansible_user: ops
    logout-kills-user:
      ansible_port: 22110
      ansible_user: agent
  vars:
    ansible_host: 127.0.0.1
    ansible_ssh_private_key_file: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/operator"
    ansible_ssh_extra_args: -o UserKnownHostsFile=/dev/null -o IdentitiesOnly=yes
    statedb_settle_seconds: 3
    statedb_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/reports"
