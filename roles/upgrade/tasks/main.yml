---
# The playbook runs these three as plays of their own, so that one host goes first and a refusal does not halt the fleet.
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Work
  ansible.builtin.import_tasks: work.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
