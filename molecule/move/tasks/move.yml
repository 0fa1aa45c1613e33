---
- name: Make a folder for all that the workstation keeps
  ansible.builtin.file:
    path: "{{ testbed_workstation }}/tmp"
    state: directory
    mode: "0700"
  delegate_to: localhost

- name: Run move.yml as an operator would
  ansible.builtin.command:
    argv:
      - ansible-playbook
      - --inventory={{ playbook_dir }}/inventory
      - --extra-vars=statedb_move_from=old-host statedb_move_to=new-host
      - hermes_ops.statedb.move
  environment:
    ANSIBLE_FORCE_COLOR: "false"
    ANSIBLE_LOCAL_TEMP: "{{ testbed_workstation }}/tmp"
    ANSIBLE_LOG_PATH: "{{ testbed_workstation }}/ansible.log"
    TMPDIR: "{{ testbed_workstation }}/tmp"
  delegate_to: localhost
  register: testbed_run
  changed_when: true
  failed_when: (testbed_run.rc == 0) != testbed_succeeds or testbed_says not in testbed_run.stdout.split() | join(" ")
