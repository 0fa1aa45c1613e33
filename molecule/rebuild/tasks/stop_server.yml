---
- name: Stop the server that this scenario has started
  ansible.builtin.command:
    argv: [start-stop-daemon, --stop, --oknodo, --retry=10, --remove-pidfile, --name=rclone, "--pidfile={{ testbed_server_pid }}"]
  delegate_to: localhost
  changed_when: true
