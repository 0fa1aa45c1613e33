---
galaxy_info:
  author: The hermes_ops.statedb maintainers
  description: Move a Hermes home from one host to another.
  license: MIT
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies:
  - role: hermes_ops.statedb.common
