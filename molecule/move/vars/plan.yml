---
# The two scopes differ, so that both kinds of unit are fenced, and rebooted.
testbed_plan:
  old-host:
    scope: user
    damage: {default: none}
  new-host:
    scope: system
    damage: {default: none}
