---
testbed_plan:
  upgraded-first:
    scope: system
    damage: {default: none}
  upgraded-second:
    scope: user
    damage: {default: none}
