---
namespace: hermes_ops
name: statedb
version: 0.3.0
readme: README.md
authors:
  - The hermes_ops.statedb maintainers
description: Check, snapshot and recover the SQLite session store of Hermes Agent across a fleet.
license:
  - MIT
tags:
  - database
  - linux
  - monitoring
  - sqlite
build_ignore:
  - .*
  - "*/__pycache__"
  - benchmarks
  - constraints.txt
  - dev
  - dist
  - docs/*.py
  - molecule
  - statedb-reports
  - testbed
  - tests
