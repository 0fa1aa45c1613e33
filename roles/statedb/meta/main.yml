---
galaxy_info:
  author: The hermes_ops.statedb maintainers
  description: Check, snapshot and recover the session stores of Hermes Agent on a host.
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
