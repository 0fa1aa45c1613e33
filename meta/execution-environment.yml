---
# For ansible-builder. Hosts need nothing but Python.
dependencies:
  python: meta/requirements.txt
  system: meta/bindep.txt
