---
- name: Run the host checks
  become: true
  ansible.builtin.command:
    argv: "{{ [testbed_python, testbed_scripts ~ '/host_checks.py'] + testbed_checks }}"
  changed_when: false
