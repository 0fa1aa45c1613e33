---
# The playbooks run these as plays of their own, so that one host goes first and a refusal does not halt the fleet.
- name: Find the conversations that are to be erased
  ansible.builtin.import_tasks: choose_erased.yml
  when: statedb_operation == 'erase'

- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Work
  ansible.builtin.import_tasks: work.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml

- name: Erase them from the copies
  ansible.builtin.import_tasks: clear_copies.yml
  when: statedb_operation == 'erase'
