---
- name: Write down what the hook is told, and what has happened on the host by now # noqa: risky-shell-pipe
  become: true
  ansible.builtin.shell:
    cmd: >-
      echo "{{ testbed_moment }}, {{ statedb_results | map(attribute='outcome') | join(' and ') }},
      starts $(grep -cx hermes-gateway.service starts),
      swaps $(find /home/agent/.statedb -path '*/replaced/state.db' -printf x 2>/dev/null | wc -c)" >> hooks
    chdir: /var/lib/testbed
  changed_when: true
