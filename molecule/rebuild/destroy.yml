---
- name: Destroy the server
  hosts: hermes
  gather_facts: false
  tasks:
    - name: Stop it
      ansible.builtin.import_tasks: tasks/stop_server.yml

    - name: Remove its data
      ansible.builtin.file:
        path: "{{ testbed_server }}"
        state: absent
      delegate_to: localhost
      # The hosts share it.
      throttle: 1

- name: Destroy the host
  ansible.builtin.import_playbook: ../shared/destroy.yml
