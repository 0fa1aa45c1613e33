---
# The faults come later, from testbed/watched_host.py.
testbed_plan:
  by-cron:
    scope: system
    damage: {default: none}
  by-systemd:
    scope: user
    damage: {default: none}
  by-hermes:
    scope: system
    damage: {default: none}
