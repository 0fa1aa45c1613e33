---
- name: Check the stores
  block:
    - name: Probe the stores
      hermes_ops.statedb.statedb_step:
        step: main
  # Also when every host has failed.
  always:
    - name: Report on the fleet # noqa: run-once[task]
      hermes_ops.statedb.statedb_step:
        step: fleet_report
      run_once: true
