---
- name: Put Hermes on the hosts
  ansible.builtin.import_playbook: ../shared/prepare.yml

- name: Furnish the hosts
  ansible.builtin.import_playbook: ../shared/steps.yml
  vars:
    testbed_steps:
      by-cron: [furnish, stop_the_writer, leave_lanes_in_cron]
      by-systemd: [furnish, leave_a_lane_in_systemd]
      by-hermes: [furnish, stop_the_writer]

- name: Choose the hour of the daily snapshot
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Note the hour that is furthest away
      ansible.builtin.copy:
        content: "{{ (now(utc=true).hour + 12) % 24 }}\n"
        dest: "{{ molecule_ephemeral_directory }}/far-hour"
        mode: "0600"
