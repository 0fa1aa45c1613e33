---
- name: Cut the power, and switch the host on again
  ansible.builtin.command:
    argv: "{{ ['podman'] + item + [testbed_container] }}"
  loop: [[kill, --signal=KILL], [wait], [--runtime=runc, start]]
  delegate_to: localhost
  changed_when: true

- name: Forget the connection
  ansible.builtin.meta: reset_connection

- name: Wait for the boot
  ansible.builtin.wait_for_connection:
    timeout: 120
