---
galaxy_info:
  author: The hermes_ops.statedb maintainers
  description: Upgrade the Hermes of a host, with a way back.
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies:
  - role: hermes_ops.statedb.common
