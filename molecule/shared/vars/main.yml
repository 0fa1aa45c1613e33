---
testbed_host: "{{ testbed_plan[inventory_hostname] }}"
testbed_container: statedb-{{ inventory_hostname }}
testbed_home: /home/agent/.hermes
testbed_python: /opt/hermes/bin/python
testbed_scripts: /opt/statedb/testbed
testbed_records: /var/lib/testbed
