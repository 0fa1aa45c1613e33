---
# For AWX or ansible-navigator. Build the collection's tarball beside this file first; see docs/how-to/check-a-fleet.md.
version: 3
images:
  base_image:
    # Any image whose Python is 3.11 or later.
    name: fedora:latest
dependencies:
  python_interpreter:
    package_system: python3
    python_path: /usr/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: collections/hermes_ops-statedb-0.3.0.tar.gz
        type: file
additional_build_files:
  - src: hermes_ops-statedb-0.3.0.tar.gz
    dest: collections
additional_build_steps:
  prepend_galaxy:
    - COPY _build/collections /build/collections
