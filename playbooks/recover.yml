---
# The one command for any trouble with a store. With `--check` it shows the verdict, the candidates and the loss.
# Like the other operations, it fails a host if it refuses, or if Hermes is not serving afterwards.
- name: Recover
  ansible.builtin.import_playbook: _operate.yml
  vars:
    statedb_operation: recover
