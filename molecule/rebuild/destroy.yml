---
- name: Destroy the server
  hosts: hermes
  gather_facts: false
  tasks:
    - name: Stop it
      ansible.builtin.import_tasks: tasks/stop_server.yml

    - name: Remove its data, which the hosts share # noqa: run-once[task]
      ansible.builtin.file:
        path: "{{ testbed_server }}"
        state: absent
      delegate_to: localhost
      run_once: true

- name: Destroy the hosts
  ansible.builtin.import_playbook: ../shared/destroy.yml
