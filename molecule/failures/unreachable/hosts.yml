---
hermes:
  hosts:
    # Nothing listens on port 1 of this machine.
    gone:
      ansible_port: 1
