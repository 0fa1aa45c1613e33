---
# For each host: the scope of its units, the damage to each profile's store (testbed/host_home.py),
# and what must be true in the end (testbed/host_checks.py).
testbed_plan:
  user-units:
    scope: user
    damage: {default: routing}
    checks: [replaced, restarted_once, stores_a_turn]
  system-units:
    scope: system
    damage: {default: routing, work: incident}
    checks: [replaced, restarted_once, stores_a_turn]
  over-paramiko:
    scope: user
    damage: {default: incident}
    checks: [replaced, restarted_once, stores_a_turn]
  healthy:
    scope: system
    damage: {default: none}
    checks: [untouched, intact, stores_a_turn]
