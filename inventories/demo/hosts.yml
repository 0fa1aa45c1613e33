---
# The scratch Hermes that ./dev demo makes on this machine. It has no systemd unit, so the
# inventory says how to stop and start it.
hermes:
  hosts:
    demo:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      statedb_hermes_home: "{{ demo_checkout }}/.cache/demo/hermes"
      statedb_hermes_python: "{{ lookup('ansible.builtin.env', 'STATEDB_TEST_HERMES_PYTHON') or demo_checkout ~ '/.cache/hermes/bin/python' }}"
      statedb_stop_command: "{{ demo_gateway }} stop"
      statedb_start_command: "{{ demo_gateway }} start"
      statedb_settle_seconds: 3
      statedb_report_dir: "{{ demo_checkout }}/.cache/demo/reports"
      demo_checkout: "{{ inventory_dir | dirname | dirname }}"
      demo_gateway: "{{ statedb_hermes_python | quote }} {{ (demo_checkout ~ '/testbed/gateway.py') | quote }}"
