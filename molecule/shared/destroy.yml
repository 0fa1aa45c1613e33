---
- name: Destroy the hosts
  hosts: "{{ testbed_hosts | default('hermes') }}"
  gather_facts: false
  vars_files:
    - vars/main.yml
  tasks:
    - name: Remove the container
      ansible.builtin.command:
        argv: [podman, rm, --force, --time=0, --ignore, "{{ testbed_container }}"]
      delegate_to: localhost
      register: testbed_removal
      changed_when: testbed_removal.stdout != ""
